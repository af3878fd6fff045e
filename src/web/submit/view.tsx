import { useLayoutEffect, useState } from "preact/hooks";
import { problemWithJobName } from "../../model/job.ts";
import { limits } from "../../model/limits.ts";
import { decodeText, NotText } from "../../util/text.ts";
import { parameter, useTitle } from "../address.ts";
import { call } from "../api.ts";
import { printable } from "../format.ts";
import { useAction, useLive } from "../live.ts";
import { ClaimedUser } from "../parts/claimed-user.tsx";
import { Choices } from "../parts/controls.tsx";
import { Empty, Problem } from "../parts/notices.tsx";
import { claimedUser } from "../session.ts";
import { useStore } from "../store.ts";
import type { CallerQueues, Job, Plan } from "../types.ts";
import { DeployPanel } from "./deploy.tsx";
import { type Draft, draft, jobFromFields, namedJobFromFields } from "./job.ts";
import { PlanPanel } from "./plan.tsx";

const example = "name: greet\ncommand: echo hello from $CREEL_NODE\ninstances: 2\nresources: { cpus: 0.5, mem: 256M }";

const deployExample =
  "name: web\ntype: service\ncommand: python3 -m http.server $PORT0\ninstances: 2\nresources: { ports: 1 }\nhealth: { http: / }";

/** A deploy has a `name`, and makes its own plan. */
type Planned = { inputs: string; job: Job } & ({ plan: Plan } | { name: string });

export function SubmitView() {
  const [isYaml, isDeploy] = [parameter("as") === "yaml", parameter("to") === "deploy"];
  const title = isDeploy ? "Deploy a job" : "Submit a job";
  useTitle(title);
  const [typed, user] = [useStore(draft), useStore(claimedUser)];
  const [planned, setPlanned] = useState<Planned>();
  // A plan stands only for what it was made from.
  const inputs = JSON.stringify([typed, user, isYaml, isDeploy]);
  const planning = useAction({ about: inputs });
  const current = planned?.inputs === inputs ? planned : undefined;

  const makePlan = async (): Promise<void> => {
    const job = isYaml
      ? await call<Job>("jobs/parse", { method: "POST", body: { text: typed.yaml }, changesNothing: true })
      : (isDeploy ? namedJobFromFields : jobFromFields)(typed);
    // These keys mean something only in a named job.
    if (!isDeploy && !job.schedule && !job.expose && !job.update?.canary)
      return setPlanned({
        inputs,
        job,
        plan: await call<Plan>("plans", { method: "POST", body: job, changesNothing: true }),
      });
    const problem =
      job.name === undefined ? "is missing; a job that is deployed needs one" : problemWithJobName(job.name);
    if (job.name === undefined || problem) throw new Error(`name: ${problem}`);
    setPlanned({ inputs, job, name: job.name });
  };

  return (
    <>
      <div class="head">
        <h1>{title}</h1>
      </div>
      <div class="pair">
        <form
          class="panel job"
          // The browser would keep what was typed in the tab's history, and a job may hold a secret.
          autocomplete="off"
          onSubmit={(event) => {
            event.preventDefault();
            void planning.run(makePlan);
          }}
          onKeyDown={(event) =>
            event.key === "Enter" && (event.ctrlKey || event.metaKey) && event.currentTarget.requestSubmit()
          }
        >
          <div class="head">
            <Choices label="Form" name="as" options={{ Fields: "", "job.yaml": "yaml" }} />
            <Choices label="Kind" name="to" options={{ "Run once": "", "Named job": "deploy" }} />
          </div>
          {isYaml ? <Yaml example={isDeploy ? deployExample : example} /> : <Fields isDeploy={isDeploy} />}
          <ClaimedUser label="Submit as" />
          <Problem text={planning.problem} />
          <div class="buttons">
            <button type="submit" class={current ? undefined : "primary"} aria-disabled={planning.busy}>
              Show the plan
            </button>
          </div>
        </form>
        {current && "plan" in current && <PlanPanel key={inputs} job={current.job} plan={current.plan} />}
        {current && "name" in current && <DeployPanel key={inputs} name={current.name} job={current.job} />}
        {!current && (
          <Empty title="The plan comes first">
            {isDeploy
              ? "It says what would differ from the present version. Nothing changes until you deploy."
              : "It says where the job would start, or why it would wait. Nothing runs until you submit."}
          </Empty>
        )}
      </div>
    </>
  );
}

const bound = (name: keyof Draft) => ({
  value: draft.value[name],
  onInput: ({ currentTarget }: { currentTarget: { value: string } }) =>
    draft.set({ ...draft.value, [name]: currentTarget.value }),
});

function Field({ label, name, placeholder }: { label: string; name: keyof Draft; placeholder: string }) {
  return (
    <label>
      {label}
      <input {...bound(name)} placeholder={placeholder} spellcheck={false} autocapitalize="off" />
    </label>
  );
}

/** It offers only what takes this user's work, and begins with a choice that would be accepted. */
function QueueField() {
  const read = (signal: AbortSignal) => call<CallerQueues>("caller/queues", { method: "GET", signal });
  const open = useLive(claimedUser.value, read, { everyMs: 10_000, keep: true }).data;
  useLayoutEffect(() => {
    const { queue } = draft.value;
    if (!open || open.queues.includes(queue)) return;
    const next = open.automatic === null ? (open.queues[0] ?? "") : "";
    if (next !== queue) draft.set({ ...draft.value, queue: next });
  }, [open]);
  return (
    <label>
      Queue
      <select {...bound("queue")}>
        {open?.automatic !== null && (
          <option value="">{open ? `automatic (${printable(open.automatic)})` : "automatic"}</option>
        )}
        {open?.automatic === null && open.queues.length === 0 && <option value="">none takes your work</option>}
        {open?.queues.map((name) => (
          <option key={name} value={name}>
            {printable(name)}
          </option>
        ))}
      </select>
    </label>
  );
}

function Fields({ isDeploy }: { isDeploy: boolean }) {
  return (
    <>
      <label>
        Command
        <textarea
          {...bound("command")}
          rows={3}
          required={draft.value.image.trim() === ""}
          spellcheck={false}
          autocapitalize="off"
          placeholder="echo hello from $CREEL_NODE"
        />
      </label>
      <div class="fields">
        <Field label="Name" name="name" placeholder={isDeploy ? "web" : "optional"} />
        <QueueField />
        <label>
          Type
          <select {...bound("type")}>
            <option value="batch">{isDeploy ? "scheduled" : "batch"}</option>
            <option value="service">service</option>
          </select>
        </label>
        <Field label="Instances" name="instances" placeholder="1" />
      </div>
      {isDeploy && draft.value.type === "batch" && (
        <div class="fields">
          <Field label="Schedule" name="cron" placeholder="30 2 * * *" />
          <Field label="Time zone" name="zone" placeholder="UTC" />
        </div>
      )}
      {isDeploy && draft.value.type === "service" && (
        <div class="fields three">
          <Field label="Ports" name="ports" placeholder="0" />
          <Field label="Health path" name="healthPath" placeholder="none" />
          <Field label="Expose at port" name="expose" placeholder="none" />
        </div>
      )}
      <div class="fields three">
        <Field label="CPUs" name="cpus" placeholder="1" />
        <Field label="Memory" name="mem" placeholder="512M" />
        <Field label="GPUs" name="gpus" placeholder="0" />
      </div>
      <MoreFields />
    </>
  );
}

/** Most jobs need none of these. They begin in view if one has a value, so that nothing is submitted unseen. */
function MoreFields() {
  const { disk, workdir, secrets, image, imageSecret, mounts } = draft.value;
  const [isOpen, setOpen] = useState([disk, workdir, secrets, image, imageSecret, mounts].some(Boolean));
  return (
    <details class="more" open={isOpen} onToggle={({ currentTarget }) => setOpen(currentTarget.open)}>
      <summary>Image, secrets and more</summary>
      <div class="fields">
        <Field label="Disk limit" name="disk" placeholder="none" />
        <Field label="Start in folder" name="workdir" placeholder="its working folder" />
      </div>
      <Field label="Secrets" name="secrets" placeholder="DB_PASSWORD, TLS_KEY:key.pem" />
      <div class="fields">
        <Field label="Image" name="image" placeholder="none" />
        <Field label="Registry login" name="imageSecret" placeholder="a secret's name" />
      </div>
      <Field label="Mounts" name="mounts" placeholder="/data:/data:ro, /scratch" />
    </details>
  );
}

function Yaml({ example }: { example: string }) {
  const opening = useAction({ about: draft.value.yaml });
  const open = async (input: HTMLInputElement): Promise<void> => {
    const file = input.files?.[0];
    // A browser reports a pick only if it differs from the last, although the file itself may have changed.
    input.value = "";
    if (!file) return;
    if (file.size > limits.bodyBytes)
      throw new Error(`${file.name} is above the limit of ${limits.bodyBytes / 2 ** 20} MiB`);
    try {
      draft.set({ ...draft.value, yaml: decodeText(new Uint8Array(await file.arrayBuffer())) });
    } catch (error) {
      if (!(error instanceof NotText)) throw error;
      throw new Error(`${file.name} line ${error.line}: ${error.message}; save the file as UTF-8`);
    }
  };
  return (
    <>
      <label>
        The job's YAML
        <textarea
          {...bound("yaml")}
          rows={14}
          required
          spellcheck={false}
          autocapitalize="off"
          wrap="off"
          placeholder={example}
        />
      </label>
      <label>
        Or open a file
        <input
          type="file"
          accept=".yaml,.yml,.json"
          onChange={({ currentTarget }) => opening.run(() => open(currentTarget))}
        />
      </label>
      <Problem text={opening.problem} />
    </>
  );
}
