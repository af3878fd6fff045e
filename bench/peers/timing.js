export async function repeat(times, take) {
  const values = [];
  for (let turn = 0; turn < times; turn++) values.push(await take(turn));
  return values;
}

export async function timed(action) {
  const before = performance.now();
  await action();
  return performance.now() - before;
}
