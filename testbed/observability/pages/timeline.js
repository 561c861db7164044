"use strict";
// Draws the container timeline: a panel for each run, and in it a lane for each container.
//
// All the bars of one phase are a single SVG path, because an element for each bar would be slow.
// The bar under the pointer is therefore found from the data.

// With more lanes than this in a panel, the page opens with the lanes packed.
const MAX_UNPACKED_LANES = 60;
const INVOKER_GAP_ROWS = 0.8;
const BAR_HALF_HEIGHT_ROWS = 0.42;
const INVOKER_LABEL_GAP_PX = 14;
const BAR_REACH_PX = 5;

class TimelinePlot extends Plot {
  hasYGrid = false;
  rowHeightPx = 0; // set by `showTimeline`, which knows every panel's rows

  constructor(container, panel, { timeAxis, explain }) {
    const description = `The containers of ${panel.label}`;
    super(container, { fileName: "timeline", description, bands: panel.bands });
    this.lanes = panel.lanes;
    this.timeAxis = timeAxis;
    this.explain = explain;
  }

  // Gives each lane its row. Packed lanes reuse the rows of containers that have gone.
  arrangeLanes(isPacked) {
    this.rows = new Map(); // by lane
    this.invokers = new Map(); // by name: the first and last row of its lanes
    for (const [position, lane] of this.lanes.entries()) {
      if (!this.invokers.has(lane.invoker)) {
        this.invokers.set(lane.invoker, { firstRow: Infinity, lastRow: 0 });
      }
      // The lanes are in order of invoker, so this lane's invoker is the latest.
      const gapsAbove = (this.invokers.size - 1) * INVOKER_GAP_ROWS;
      const row = gapsAbove + (isPacked ? lane.packed_row : position);
      const invoker = this.invokers.get(lane.invoker);
      invoker.firstRow = Math.min(invoker.firstRow, row);
      invoker.lastRow = Math.max(invoker.lastRow, row);
      this.rows.set(lane, row);
    }
    this.rowCount = Math.max(0, ...this.rows.values()) + 1;
    this.zoom.y = null;
  }

  xAxis() {
    return this.timeAxis;
  }

  yAxis() {
    return { label: "", range: [this.rowCount - 0.4, -0.6] };
  }

  areaHeightPx() {
    return Math.max(40, this.rowCount * this.rowHeightPx);
  }

  leftMarginPx() {
    return isNarrowScreen() ? 54 : 80;
  }

  yTicks() {
    const fontPx = isNarrowScreen() ? 9 : 11;
    return this.#labelledInvokers().map(([name, { firstRow, lastRow }]) => ({
      value: (Math.max(firstRow, this.y.low) + Math.min(lastRow, this.y.high)) / 2,
      label: shortenToFit(name, this.leftMarginPx() - 6, fontPx),
      fontPx,
    }));
  }

  marks() {
    return [...this.#drawSeparators(), ...this.#drawBars(), ...this.#drawEvents()];
  }

  hoverAt(point) {
    const bar = this.#barAt(point);
    if (!bar) return null;
    const { lane, step } = bar;
    const startS = lane.times_s[step];
    const duration = formatDuration(1000 * (lane.times_s[step + 1] - startS));
    const title = `${lane.container}: ${lane.function ?? "a stem cell"} on ${lane.invoker}`;
    const lines = [
      htmlElement("b", {}, title),
      `${withSpaces(lane.phases[step])} for ${duration}, from ${startS.toFixed(3)} s`,
    ];
    const furtherCalls = lane.further_calls?.[step];
    if (furtherCalls) lines.push(`It served ${furtherCalls + 1} calls in that time.`);
    if (lane.launch) lines.push(lane.launch);
    if (lane.removal) lines.push(lane.removal);
    const request = requestOf(bar);
    if (request) lines.push(`Click for the story of ${request}.`);
    return { lines };
  }

  actionAt(point) {
    const bar = this.#barAt(point);
    const request = bar && requestOf(bar);
    return request ? () => this.explain(request) : null;
  }

  // The invokers in view, thinned out until their names do not overlap.
  #labelledInvokers() {
    const inView = [...this.invokers].filter(([, { firstRow, lastRow }]) => (
      lastRow >= this.y.low && firstRow <= this.y.high
    ));
    const stride = Math.ceil((INVOKER_LABEL_GAP_PX * inView.length) / this.y.lengthPx);
    return inView.filter((_, index) => index % stride === 0);
  }

  #drawSeparators() {
    return this.#labelledInvokers().slice(1).map(([, { firstRow }]) => {
      const row = firstRow - 0.5 - INVOKER_GAP_ROWS / 2;
      return this.horizontalLine(this.y.toPx(row), "#c3c9d1");
    });
  }

  #drawBars() {
    const paths = {}; // by phase
    for (const lane of this.lanes) {
      const top = this.y.toPx(this.rows.get(lane) - BAR_HALF_HEIGHT_ROWS);
      const bottom = this.y.toPx(this.rows.get(lane) + BAR_HALF_HEIGHT_ROWS);
      for (const { phase, startS, endS } of barsOf(lane)) {
        if (endS < this.x.low || startS > this.x.high) continue;
        const left = this.x.clampPx(this.x.toPx(startS));
        const right = this.x.clampPx(this.x.toPx(endS));
        paths[phase] ??= "";
        paths[phase] += rectanglePath(left, right, top, bottom);
      }
    }
    const { busy = "", ...background } = paths;
    const backgroundBars = Object.entries(background).map(([phase, path]) => (
      svgElement("path", { d: path, fill: PALETTE.phases[phase] })
    ));
    // Without an outline, a short call would be too thin to see.
    const outline = { stroke: PALETTE.phases.busy, "stroke-width": 0.4 };
    const busyBars = svgElement("path", { d: busy, fill: PALETTE.phases.busy, ...outline });
    return [...backgroundBars, busyBars];
  }

  // A cross marks an eviction, and a triangle marks a cold start.
  #drawEvents() {
    const maxSizePx = isNarrowScreen() ? 5 : 9;
    const size = clamp(0.9 * Math.abs(this.y.pxPerUnit), 4, maxSizePx);
    const arm = 0.35 * size;
    const cross = `m${-arm},${-arm}l${2 * arm},${2 * arm}m0,${-2 * arm}l${-2 * arm},${2 * arm}`;
    const triangle = `m${-size / 2},${-0.4 * size}h${size}l${-size / 2},${0.8 * size}Z`;
    let crosses = "";
    let triangles = "";
    for (const lane of this.lanes) {
      const moveTo = (timeS) => `M${this.x.toPx(timeS)},${this.y.toPx(this.rows.get(lane))}`;
      if ("evicted_s" in lane) crosses += moveTo(lane.evicted_s) + cross;
      for (const step of lane.cold_steps) triangles += moveTo(lane.times_s[step]) + triangle;
    }
    return [
      svgElement("path", { d: crosses, fill: "none", stroke: PALETTE.ink }),
      svgElement("path", { d: triangles }),
    ];
  }

  // The lane and the step at the pointer, or null.
  #barAt(point) {
    const row = this.y.toValue(point.y);
    let best = null;
    let bestRank = 1;
    for (const lane of this.lanes) {
      if (Math.abs(this.rows.get(lane) - row) > 0.5) continue;
      for (const step of lane.phases.keys()) {
        const rank = this.#rankOfBar(lane, step, point.x);
        if (rank <= bestRank) {
          best = { lane, step };
          bestRank = rank;
        }
      }
    }
    return best;
  }

  // The lowest rank wins, and a rank above 1 is a miss. Cold starts and calls can be very thin,
  // so one that is within reach wins over the bar that is exactly under the pointer.
  #rankOfBar(lane, step, xPx) {
    const left = this.x.toPx(lane.times_s[step]);
    const right = this.x.toPx(lane.times_s[step + 1]);
    if (lane.cold_steps.includes(step) && Math.abs(left - xPx) <= BAR_REACH_PX) return -1;
    const distancePx = Math.max(left - xPx, xPx - right, 0);
    if (step in lane.requests) return distancePx / BAR_REACH_PX;
    return distancePx === 0 ? 1 : Infinity;
  }
}

// Busy bars are drawn over one long idle bar, so that the gaps between calls need no bars.
function* barsOf({ phases, times_s: timesS }) {
  const backgroundOf = (phase) => (phase === "busy" ? "idle" : phase);
  let backgroundStartS = timesS[0];
  for (const [step, phase] of phases.entries()) {
    const endS = timesS[step + 1];
    if (phase === "busy") yield { phase, startS: timesS[step], endS };
    if (backgroundOf(phase) !== backgroundOf(phases[step + 1])) {
      yield { phase: backgroundOf(phase), startS: backgroundStartS, endS };
      backgroundStartS = endS;
    }
  }
}

// The request that a bar served. For a container that is still getting ready, it is the cold
// start that waited for the container.
function requestOf({ lane, step }) {
  const nextColdStep = lane.cold_steps.find((coldStep) => coldStep > step);
  return lane.requests[step] ?? lane.requests[nextColdStep];
}

// Every panel has the same row height, so that their heights can be compared.
function sharedRowHeightPx(plots) {
  const rowCount = plots.reduce((total, plot) => total + plot.rowCount, 0);
  const preferredTotalPx = 300 + 150 * plots.length;
  const maxTotalPx = 3000;
  const legiblePx = clamp(preferredTotalPx / rowCount, 3, 16);
  return Math.min(legiblePx, maxTotalPx / rowCount);
}

// `explain` is called with a panel's position and a request's id when the reader clicks a call.
function showTimeline({ panels, start_s: startS, end_s: endS }, explain) {
  const lanes = panels.flatMap((panel) => panel.lanes);
  const phasesSeen = new Set(lanes.flatMap((lane) => lane.phases));
  const phases = Object.keys(PALETTE.phases).filter((phase) => phasesSeen.has(phase));
  byId("timeline-legend").prepend(...phaseLegend(phases));

  const containers = document.querySelectorAll("#timeline .plot");
  const plots = panels.map((panel, position) => {
    const label = position === panels.length - 1 ? "Time since the load began (s)" : "";
    return new TimelinePlot(containers[position], panel, {
      timeAxis: { label, range: [startS, endS || 1] },
      explain: (request) => explain(position, request),
    });
  });
  linkXAxes(plots);

  const packedCheckbox = byId("packed");
  function arrangeLanes() {
    for (const plot of plots) plot.arrangeLanes(packedCheckbox.checked);
    const rowHeightPx = sharedRowHeightPx(plots);
    for (const plot of plots) plot.rowHeightPx = rowHeightPx;
  }
  packedCheckbox.checked = panels.some((panel) => panel.lanes.length > MAX_UNPACKED_LANES);
  packedCheckbox.onchange = () => {
    arrangeLanes();
    for (const plot of plots) plot.draw();
  };
  arrangeLanes();
  for (const plot of plots) plot.show();
}
