import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { newRequestId } from "../api.ts";
import { useAction } from "../live.ts";
import { Problem } from "./notices.tsx";

/** Open for as long as it is drawn. The browser keeps the focus inside it, and gives it back afterwards. */
export function Dialog({
  title,
  onClose,
  children,
}: {
  title: string;
  onClose: () => void;
  children: ComponentChildren;
}) {
  const element = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => {
    const dialog = element.current;
    dialog?.showModal();
    return () => dialog?.close();
  }, []);
  return (
    <dialog ref={element} aria-label={title} onClose={onClose}>
      <h2>{title}</h2>
      {children}
    </dialog>
  );
}

interface ConfirmButtonProps {
  /** On the button that asks, and on the one that confirms. */
  verb: string;
  question: string;
  harms?: boolean;
  /** It is what the page waits for. */
  primary?: boolean;
  /** `requestId` stays the same while the dialog is open, so a second try after a lost answer need not act twice. */
  act: (fields: FormData, requestId: string) => Promise<unknown>;
  children: ComponentChildren;
}

/** A button whose change has to be confirmed. A refusal is shown in the dialog. */
export function ConfirmButton({ verb, question, harms, primary, act, children }: ConfirmButtonProps) {
  const [requestId, setRequestId] = useState<string>();
  const action = useAction({ keepsDoubt: true });
  const close = (): void => {
    setRequestId(undefined);
    action.clear();
  };
  return (
    <>
      <button
        type="button"
        class={harms ? "harms" : primary ? "primary" : undefined}
        onClick={() => setRequestId(newRequestId())}
      >
        {verb}
      </button>
      {requestId && (
        <Dialog title={question} onClose={close}>
          <form
            onSubmit={(event) => {
              event.preventDefault();
              void action.run(() => act(new FormData(event.currentTarget), requestId).then(close));
            }}
          >
            {children}
            <Problem text={action.problem} />
            <div class="buttons">
              <button type="button" onClick={close}>
                Cancel
              </button>
              <button type="submit" class={harms ? "primary harms" : "primary"} aria-disabled={action.busy}>
                {verb}
              </button>
            </div>
          </form>
        </Dialog>
      )}
    </>
  );
}
