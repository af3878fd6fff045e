import { sql } from "kysely";
import type { ShippedLogs } from "../../core/journal.ts";
import type { ContainerRecord } from "../../model/container.ts";
import type { Write } from "./batches.ts";
import { forRow, forRows } from "./prepared.ts";
import { packSmallLogs } from "./small-logs.ts";
import type { Tables } from "./tables.ts";

type Row = Tables["containers"];

/**
 * Logs that come with their container's end are written with its row, and any others by a statement of their own. The
 * first shipment stands: a node that sends them again after a crash may have lost a part of them.
 */
export function containerWrites(containers: Iterable<ContainerRecord>, shipments: readonly ShippedLogs[]): Write[] {
  const rows = new Map<string, Row>();
  for (const container of containers) rows.set(container.id, rowOf(container));
  const late: Write[] = [];
  for (const shipment of shipments) {
    const { containerId, nodeId } = shipment;
    const logs = JSON.stringify(
      shipment.logs.map((log) => (log.base64 === undefined ? log : { ...log, base64: undefined })),
    );
    const small = packSmallLogs(shipment.logs.map(({ base64 }) => base64 ?? null));
    const row = rows.get(containerId);
    if (!row) late.push(putLogs({ logs, small, containerId, nodeId }));
    else if (row.node_id === nodeId && row.logs === null) {
      row.logs = logs;
      row.small_logs = small;
    }
  }
  return [...putRows([...rows.values()]), ...late];
}

function rowOf(container: ContainerRecord): Row {
  return {
    id: container.id,
    app_id: container.appId,
    number: container.number,
    node_id: container.node.id,
    finished_at: container.finishedAt,
    record: JSON.stringify(container),
    logs: null,
    small_logs: null,
  };
}

const firstShipped = (column: string) =>
  sql.raw<string>(`case when containers.logs is null then excluded.${column} else containers.${column} end`);

const putRows = forRows<Row>((db, rows) =>
  db
    .insertInto("containers")
    .values(rows)
    .onConflict((conflict) =>
      conflict.column("id").doUpdateSet(({ ref }) => ({
        finished_at: ref("excluded.finished_at"),
        record: ref("excluded.record"),
        logs: firstShipped("logs"),
        small_logs: firstShipped("small_logs"),
      })),
    ),
);

const putLogs = forRow<{ logs: string; small: string | null; containerId: string; nodeId: string }>(
  (db, { logs, small, containerId, nodeId }) =>
    db
      .updateTable("containers")
      .set({ logs, small_logs: small })
      .where("id", "=", containerId)
      .where("node_id", "=", nodeId)
      .where("logs", "is", null),
);
