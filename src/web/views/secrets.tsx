import { useState } from "preact/hooks";
import { checkedSecretName, checkSecretSize } from "../../model/secrets.ts";
import { useTitle } from "../address.ts";
import { call, path } from "../api.ts";
import { useAction, useLive } from "../live.ts";
import { ClaimedUser } from "../parts/claimed-user.tsx";
import { ConfirmButton } from "../parts/dialogs.tsx";
import { Ago, Table, Truncated } from "../parts/figures.tsx";
import { Empty, Pending, Problem } from "../parts/notices.tsx";
import { claimedUser } from "../session.ts";
import { useStore } from "../store.ts";
import type { Secret } from "../types.ts";

const columns = [["Name"], ["Last set", "w-figure end"], ["Action", "w-queue end"]] as const;

export function SecretsView() {
  useTitle("Secrets");
  const listing = useLive(
    `secrets ${useStore(claimedUser)}`,
    (signal) => call<{ secrets: Secret[] }>("secrets", { method: "GET", signal }),
    { everyMs: 5000 },
  );
  return (
    <>
      <div class="head">
        <h1>Secrets</h1>
      </div>
      <div class="pair">
        <SetForm />
        {listing.data ? <List {...listing.data} /> : <Pending of={listing} />}
      </div>
    </>
  );
}

function SetForm() {
  const setting = useAction({ keepsDoubt: true });
  const [done, setDone] = useState("");
  const set = async (form: HTMLFormElement): Promise<void> => {
    setDone("");
    const field = <Field extends Element>(name: string) => form.elements.namedItem(name) as Field;
    const name = checkedSecretName(field<HTMLInputElement>("name").value.trim());
    const [text, file] = [field<HTMLTextAreaElement>("value").value, field<HTMLInputElement>("file").files?.[0]];
    if (text && file) throw new Error("give a value or a file, not both");
    const body = file ?? new Blob([text]);
    checkSecretSize(body.size);
    await call(path`secrets/${name}`, { method: "PUT", body });
    for (const each of ["name", "value", "file"]) field<HTMLInputElement>(each).value = "";
    setDone(`${name} is set.`);
  };
  return (
    <form
      class="panel job"
      // The browser would keep what was typed in the tab's history.
      autocomplete="off"
      onSubmit={(event) => {
        event.preventDefault();
        void setting.run(() => set(event.currentTarget));
      }}
    >
      <h2>Set a secret</h2>
      <label>
        Name
        <input name="name" required placeholder="DB_PASSWORD" spellcheck={false} autocapitalize="off" />
      </label>
      <label>
        Value
        <textarea name="value" rows={3} spellcheck={false} autocapitalize="off" />
      </label>
      <label>
        Or open a file
        <input name="file" type="file" />
      </label>
      <ClaimedUser label="Secrets of user" />
      <Problem text={setting.problem} />
      <div class="buttons">
        <span class="muted" role="status">
          {done}
        </span>
        <button type="submit" class="primary" aria-disabled={setting.busy}>
          Set
        </button>
      </div>
    </form>
  );
}

function List({ secrets }: { secrets: Secret[] }) {
  if (secrets.length === 0)
    return (
      <Empty title="You have no secrets">
        A job that names one under <code>secrets</code> gets it as a variable or a file. No page shows a value again.
      </Empty>
    );
  return (
    <Table label="Secrets" columns={columns}>
      {secrets.map(({ name, updatedAt }) => (
        <tr key={name}>
          <td>
            <Truncated text={name} />
          </td>
          <td class="end muted">
            <Ago at={updatedAt} />
          </td>
          <td class="end small">
            <ConfirmButton
              verb="Remove"
              question={`Remove ${name}?`}
              harms
              act={() => call(path`secrets/${name}`, { method: "DELETE" })}
            >
              <p>Containers that have started keep it. Those that need it later fail to start.</p>
            </ConfirmButton>
          </td>
        </tr>
      ))}
    </Table>
  );
}
