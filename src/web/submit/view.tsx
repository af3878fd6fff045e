import { useState } from "preact/hooks";
import { limits } from "../../model/limits.ts";
import { decodeText, NotText } from "../../util/text.ts";
import { parameter, useTitle } from "../address.ts";
import { call } from "../api.ts";
import { printable } from "../format.ts";
import { useAction, useQueues } from "../live.ts";
import { ClaimedUser } from "../parts/claimed-user.tsx";
import { Choices } from "../parts/controls.tsx";
import { Empty, Problem } from "../parts/notices.tsx";
import { claimedUser } from "../session.ts";
import { useStore } from "../store.ts";
import type { Job, Plan } from "../types.ts";
import { type Draft, draft, jobFromFields } from "./job.ts";
import { PlanPanel } from "./plan.tsx";

const example = "name: greet\ncommand: echo hello from $CREEL_NODE\ninstances: 2\nresources: { cpus: 0.5, mem: 256M }";

export function SubmitView() {
  useTitle("Submit a job");
  const [typed, user, isYaml] = [useStore(draft), useStore(claimedUser), parameter("as") === "yaml"];
  const [planned, setPlanned] = useState<{ inputs: string; job: Job; plan: Plan }>();
  const planning = useAction();
  // A plan stands only for what it was made from.
  const inputs = JSON.stringify([typed, user, isYaml]);
  const current = planned?.inputs === inputs ? planned : undefined;

  const makePlan = async (): Promise<void> => {
    const job = isYaml
      ? await call<Job>("jobs/parse", { method: "POST", body: { text: typed.yaml } })
      : jobFromFields(typed);
    setPlanned({ inputs, job, plan: await call<Plan>("plans", { method: "POST", body: job }) });
  };

  return (
    <>
      <div class="head">
        <h1>Submit a job</h1>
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
          <Choices label="Form" name="as" options={{ Fields: "", "job.yaml": "yaml" }} />
          {isYaml ? <Yaml /> : <Fields />}
          <ClaimedUser label="Submit as" />
          <Problem text={planning.problem} />
          <div class="buttons">
            <button type="submit" class={current ? undefined : "primary"} aria-disabled={planning.busy}>
              Show the plan
            </button>
          </div>
        </form>
        {current ? (
          <PlanPanel key={inputs} job={current.job} plan={current.plan} />
        ) : (
          <Empty title="The plan comes first">
            It says where the job would start, or why it would wait. Nothing runs until you submit.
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

function Fields() {
  const leaves = useQueues().data?.filter(({ leaf, name }) => leaf && name !== "default") ?? [];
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
        <Field label="Name" name="name" placeholder="optional" />
        <label>
          Queue
          <select {...bound("queue")}>
            <option value="">default</option>
            {leaves.map(({ name }) => (
              <option key={name} value={name}>
                {printable(name)}
              </option>
            ))}
          </select>
        </label>
        <label>
          Type
          <select {...bound("type")}>
            <option value="batch">batch</option>
            <option value="service">service</option>
          </select>
        </label>
        <Field label="Instances" name="instances" placeholder="1" />
      </div>
      <div class="fields three">
        <Field label="CPUs" name="cpus" placeholder="1" />
        <Field label="Memory" name="mem" placeholder="512M" />
        <Field label="GPUs" name="gpus" placeholder="0" />
      </div>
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
    </>
  );
}

function Yaml() {
  const opening = useAction();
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
