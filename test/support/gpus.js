import { dirname } from "node:path";

/**
 * Stands in for an agent's nvidia-smi, so that tests do not depend on the machine's cards. Returns the PATH that finds it.
 * The cards' minor numbers count down to 0, and the last card has the `slices`. `loads` are in percent, by card.
 */
export function nvidiaSmi(box, agentName, { cards = 0, slices = 0, failure, loads = [] }) {
  const each = (count, text) => Array.from({ length: count }, (_, index) => text(index)).join("");
  const slicesOf = (card, text) => each(card === cards - 1 ? slices : 0, text);
  const list = each(
    cards,
    (card) =>
      `GPU ${card}: Card (UUID: GPU-${card})\n${slicesOf(card, (n) => `  MIG 1g.5gb      Device  ${n}: (UUID: MIG-${n})\n`)}`,
  );
  const slice = (n) =>
    `<mig_device><index>${n}</index><gpu_instance_id>${n + 1}</gpu_instance_id><compute_instance_id>0</compute_instance_id></mig_device>`;
  const report = each(
    cards,
    (card) => `<gpu id="00000000:A${card}:00.0">
      <mig_devices>${slicesOf(card, slice)}</mig_devices>
      <uuid>GPU-${card}</uuid><minor_number>${cards - 1 - card}</minor_number>
    </gpu>`,
  );
  const busy = each(cards, (card) => `${card}, ${loads[card] ?? "[N/A]"}, 1\n`);
  const answer = failure
    ? `echo '${failure}'; exit 18`
    : `case "$*" in -L) printf %s '${list}';; '-q -x') echo '<nvidia_smi_log>${report}</nvidia_smi_log>';; --query-gpu=index,utilization.gpu,memory.used*) printf %s '${busy}';; *) exit 2;; esac`;
  const program = box.write(`${agentName}-tools/nvidia-smi`, `#!/bin/sh\n${answer}\n`, { mode: 0o755 });
  return `${dirname(program)}:${process.env.PATH}`;
}
