import { useLayoutEffect, useRef } from "preact/hooks";
import { useTitle } from "../address.ts";
import { call } from "../api.ts";
import { useAction } from "../live.ts";
import { Problem } from "../parts/notices.tsx";
import { Brand } from "../parts/shell.tsx";
import { logIn } from "../session.ts";

async function tryToken(fields: FormData): Promise<void> {
  const token = String(fields.get("token")).trim();
  if (!/^[!-~]+$/.test(token)) throw new Error("that is not a token; paste it whole, with nothing around it");
  await call("caller", { token });
  logIn(token, fields.has("stay"));
}

export function LoginView({ notice }: { notice?: string }) {
  useTitle("Log in");
  const [action, input] = [useAction(), useRef<HTMLInputElement>(null)];
  useLayoutEffect(() => input.current?.focus(), []);
  return (
    <main class="login">
      <form
        class="panel"
        onSubmit={(event) => {
          event.preventDefault();
          void action.run(() => tryToken(new FormData(event.currentTarget)));
        }}
      >
        <Brand />
        <h1>Log in</h1>
        <label>
          Token
          <input ref={input} name="token" type="password" autocomplete="off" required />
        </label>
        <label class="check">
          <input name="stay" type="checkbox" /> Stay logged in on this browser
        </label>
        <Problem text={action.problem ?? notice} />
        <button type="submit" class="primary" aria-disabled={action.busy}>
          Log in
        </button>
        <p class="muted">
          An admin makes one with <code>creel token create --user NAME</code>. The first is in <code>admin.token</code>,
          in the server's data folder.
        </p>
      </form>
    </main>
  );
}
