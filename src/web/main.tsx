import "./styles/base.css";
import "./styles/parts.css";
import "./styles/views.css";
import "./styles/usage.css";
import { render } from "preact";
import { useErrorBoundary } from "preact/hooks";
import { messageOf } from "../util/errors.ts";
import { address, links, partsOf } from "./address.ts";
import { JobsView } from "./jobs/list.tsx";
import { JobView } from "./jobs/view.tsx";
import { MapView } from "./nodes/map.tsx";
import { NodeView } from "./nodes/node.tsx";
import { Empty } from "./parts/notices.tsx";
import { Shell } from "./parts/shell.tsx";
import { session } from "./session.ts";
import { useStore } from "./store.ts";
import { SubmitView } from "./submit/view.tsx";
import { UsageView } from "./usage/view.tsx";
import { AppView } from "./views/app.tsx";
import { AppsView } from "./views/apps.tsx";
import { CacheView } from "./views/cache.tsx";
import { LoginView } from "./views/login.tsx";
import { Overview } from "./views/overview.tsx";
import { QueuesView } from "./views/queues.tsx";
import { SecretsView } from "./views/secrets.tsx";
import { SpaceView } from "./views/space.tsx";

function View({ url }: { url: URL }) {
  const [failure] = useErrorBoundary(reportError);
  if (failure)
    return <Empty title="This view could not be drawn">{messageOf(failure)}. Reloading the page may help.</Empty>;
  const [section, name, tab] = partsOf(url);
  if (section === undefined) return <Overview />;
  if (section === "apps") return name === undefined ? <AppsView /> : <AppView id={name} tab={tab} />;
  if (section === "jobs") return name === undefined ? <JobsView /> : <JobView name={name} tab={tab} />;
  if (section === "nodes") return name === undefined ? <MapView /> : <NodeView name={name} />;
  if (section === "queues") return <QueuesView />;
  if (section === "usage") return <UsageView />;
  if (section === "cache") return <CacheView />;
  if (section === "space") return <SpaceView />;
  if (section === "secrets") return <SecretsView />;
  if (section === "submit") return <SubmitView />;
  return (
    <Empty title="There is nothing at this address">
      <a href={links.overview}>Go to the overview</a>
    </Empty>
  );
}

function Page() {
  const url = useStore(address);
  const { needsToken, token, notice, hasEnded } = useStore(session);
  if (hasEnded) return null;
  if (needsToken && token === undefined) return <LoginView notice={notice} />;
  const [section, name] = partsOf(url);
  const subject = `${section}/${name}`;
  return (
    <Shell section={section} subject={subject}>
      <View key={subject} url={url} />
    </Shell>
  );
}

render(<Page />, document.body.appendChild(document.createElement("div")));
