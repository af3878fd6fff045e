import { go, links } from "../address.ts";
import { call, path } from "../api.ts";
import { useAction } from "../live.ts";
import { ConfirmButton } from "../parts/dialogs.tsx";
import { Problem } from "../parts/notices.tsx";
import { caller, claimedUser } from "../session.ts";
import { useStore } from "../store.ts";
import { draft, savedYaml } from "../submit/job.ts";
import type { JobVersion, NamedJob } from "../types.ts";

/** Opens a version in the form. Not even an admin may deploy another user's job, since it runs as its owner. */
export function Edit({ job, version, verb = "Edit" }: { job: NamedJob; version: number; verb?: string }) {
  const [who, { yaml: typed }, opening] = [useStore(caller), useStore(draft), useAction()];
  if (who?.role !== "anyone" && who?.user !== job.user) return null;
  const open = async (): Promise<void> => {
    const { yaml } = await call<JobVersion>(path`jobs/${job.name}/versions/${String(version)}`);
    draft.set({ ...draft.value, yaml });
    savedYaml.set(yaml);
    if (who.role === "anyone") claimedUser.set(job.user);
    go(links.deploy({ as: "yaml" }));
  };
  if (typed.trim() !== "" && typed !== savedYaml.value)
    return (
      <ConfirmButton verb={verb} question="Replace the job.yaml in the form?" act={open}>
        <p>The form holds one that has not been deployed. Version {version} would take its place.</p>
      </ConfirmButton>
    );
  return (
    <>
      <button type="button" aria-disabled={opening.busy} onClick={() => opening.run(open)}>
        {verb}
      </button>
      <Problem text={opening.problem} />
    </>
  );
}
