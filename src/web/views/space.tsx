import { links } from "../address.ts";
import { call } from "../api.ts";
import { bytes, shortId } from "../format.ts";
import { useRoute } from "../live.ts";
import { RemoveOutputs } from "../outputs/remove.tsx";
import { ConfirmButton } from "../parts/dialogs.tsx";
import { Facts, Table, Truncated } from "../parts/figures.tsx";
import { Empty, Pending } from "../parts/notices.tsx";
import type { Space } from "../types.ts";
import { StorageHead } from "./storage.tsx";

const userColumns = [
  ["User"],
  ["Files", "w-figure end"],
  ["Outputs", "w-figure end"],
  ["Logs", "w-figure end wide"],
  ["Cache", "w-figure end wide"],
  ["Available", "w-figure end"],
] as const;
const outputColumns = [["Application"], ["User", "wide"], ["Size", "w-figure end"], ["Action", "w-queue end"]] as const;

export function SpaceView() {
  const space = useRoute<Space>("space", {}, 10_000);
  return (
    <>
      <StorageHead current="Space">
        <div class="actions">
          <ConfirmButton
            verb="Clean my cache"
            question="Remove your cache entries that nothing holds?"
            act={() => call("cache/clean-mine", { method: "POST" })}
          >
            <p>A job that needs one of these files again will upload it again.</p>
          </ConfirmButton>
        </div>
      </StorageHead>
      {space.data ? <Contents {...space.data} /> : <Pending of={space} />}
    </>
  );
}

function Contents({ disk, maxFileBytesPerUser, users, largestOutputs }: Space) {
  return (
    <>
      <Facts
        large
        facts={{
          "Free on the server's disk": disk && (
            <>
              {bytes(disk.free)} <small>of {bytes(disk.size)}</small>
            </>
          ),
          "Files of one user, at most": maxFileBytesPerUser === null ? "no quota" : bytes(maxFileBytesPerUser),
        }}
      />
      {users.length === 0 ? (
        <Empty title="Nothing is stored yet">
          Each user's files, outputs, logs and cache entries are summed up here.
        </Empty>
      ) : (
        <Table label="Space by user" columns={userColumns}>
          {users.map(({ user, files, outputs, logs, cache, available }) => (
            <tr key={user}>
              <td>
                <Truncated text={user} />
              </td>
              <td class="end">{bytes(files)}</td>
              <td class="end">{bytes(outputs)}</td>
              <td class="end wide">{bytes(logs)}</td>
              <td class="end wide">{bytes(cache)}</td>
              <td class="end">{available === null ? "no limit" : bytes(available)}</td>
            </tr>
          ))}
        </Table>
      )}
      {largestOutputs.length > 0 && (
        <>
          <div class="head">
            <h2>Largest outputs</h2>
          </div>
          <Table label="Largest outputs" columns={outputColumns}>
            {largestOutputs.map((each) => (
              <tr key={each.app}>
                <td>
                  <a href={links.outputs(each.app)}>{shortId(each.app)}</a>
                </td>
                <td class="wide">
                  <Truncated text={each.user} />
                </td>
                <td class="end">{bytes(each.bytes)}</td>
                <td class="end small">
                  <RemoveOutputs id={each.app} />
                </td>
              </tr>
            ))}
          </Table>
        </>
      )}
    </>
  );
}
