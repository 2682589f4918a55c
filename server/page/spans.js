/** Add a span to a list in time order. One that goes on with the same action makes the last longer. */
export function extend(spans, { action, start, end }) {
  const last = spans.at(-1);
  if (last && last.action === action && start - last.end < 1e-6) spans[spans.length - 1] = { ...last, end };
  else if (end > start) spans.push({ action, start, end });
  return spans;
}
