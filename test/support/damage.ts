import fc from "fast-check";

export const someBytes = (maxLength = 300) =>
  fc.uint8Array({ maxLength, size: "max" }).map((array) => Buffer.from(array));

/** Overwrites, inserts or cuts off at a few places. */
export const damage = fc.array(fc.tuple(fc.nat(), fc.nat(2), someBytes(4)), { minLength: 1, maxLength: 3 }).map(
  (edits) => (whole: Buffer) =>
    edits.reduce((left, [place, kind, patch]) => {
      const at = place % (left.length + 1);
      return Buffer.concat([left.subarray(0, at), patch, left.subarray([at + patch.length, at, left.length][kind])]);
    }, whole),
);
