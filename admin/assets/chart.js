// The charts of a pool's history.

const SHORTEST_CHART = 30; // seconds

// Each series is a field of the history's points, its label and its colour.
const CHARTS = [
  {title: "Throughput", format: perSecond, series: [["completed", "done", "work"], ["failed", "failed", "critical"], ["retried", "retried", "warning"]]},
  {title: "Mean time", format: duration, series: [["ran", "running", "work"], ["waited", "waiting", "warning"]]},
  {title: "Most at once", format: compact, series: [["active", "running", "work"], ["queued", "queued", "warning"], ["backlog", "stored", "stored"]]},
  {title: "Overflow", format: perSecond, series: [["refused", "refused", "critical"], ["callerRan", "on caller", "warning"]]},
];
// Most pools never have these, so they get a reading only once they have happened.
const RARE_SERIES = ["retried", "backlog"];

const chartSpan = (history, now) => Math.max(SHORTEST_CHART, history.length ? now - epoch(history[0].time) : 0);

function seriesView([field, label, tone]) {
  const [{firstElementChild: shape}, reading] = copyOf("series");
  const [area, curve] = shape.children, [value, caption] = reading.children;
  shape.dataset.tone = tone;
  write(caption, label);

  function draw(history, xOf, peak) {
    const happened = history.some(point => point[field] > 0);
    const known = happened ? history.filter(point => point[field] !== null) : [];
    const points = known.map(point => [xOf(point).toFixed(1), (100 - 96 * point[field] / peak).toFixed(1)]);
    const path = points.join("L");
    area.setAttribute("d", path && `M${path}V100H${points[0][0]}Z`);
    curve.setAttribute("d", path && `M${path}h0`);
    value.dataset.tone = happened ? tone : "quiet";
    reading.hidden = !happened && RARE_SERIES.includes(field);
  }
  return {field, shape, reading, value, draw};
}

function chartView({title, format, series}) {
  const [element, part] = fromTemplate("chart"), svg = part("svg"), lines = series.map(seriesView);
  write(part("span"), title);
  svg.append(...lines.map(line => line.shape));
  part(".readings").append(...lines.map(line => line.reading));
  let pointerX = null, latest;

  // The readings are those of the last ten seconds, or of the point under the pointer.
  function show(pool, now) {
    latest = [pool, now];
    const history = pool.history ?? [], span = chartSpan(history, now);
    const xOf = point => 100 - 100 * (now - epoch(point.time)) / span;
    const distance = point => Math.abs(xOf(point) - pointerX);
    const pointed = pointerX === null ? undefined : history.toSorted((a, b) => distance(a) - distance(b))[0];
    const peak = Math.max(0, ...lines.flatMap(line => history.map(point => point[line.field])));

    write(part(".note"), pointed ? clockTime(pointed.time) : peak > 0 ? "peak " + format(peak) : "none");
    part(".cursor").setAttribute("d", pointed ? `M${xOf(pointed)},0V100` : "");
    for (const line of lines) {
      line.draw(history, xOf, peak);
      write(line.value, format((pointed ?? pool.recent)[line.field]));
    }
  }
  function point(x) {
    pointerX = x;
    show(...latest);
  }
  svg.addEventListener("pointermove", event => point(100 * (event.clientX - svg.getBoundingClientRect().left) / svg.clientWidth));
  svg.addEventListener("pointerleave", () => point(null));
  return {element, show};
}

