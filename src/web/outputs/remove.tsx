import { call, path } from "../api.ts";
import { shortId } from "../format.ts";
import { ConfirmButton } from "../parts/dialogs.tsx";

export function RemoveOutputs({ id, onRemoved }: { id: string; onRemoved?: () => void }) {
  return (
    <ConfirmButton
      verb="Remove all"
      question={`Remove all outputs of ${shortId(id)}?`}
      harms
      act={() => call(path`apps/${id}/outputs`, { method: "DELETE" }).then(onRemoved)}
    >
      <p>They cannot be brought back. The application and its logs stay.</p>
    </ConfirmButton>
  );
}
