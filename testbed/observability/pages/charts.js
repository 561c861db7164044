"use strict";
// Draws the kinds of chart that report/charts/model.py defines. points.js adds one more.

const LEGEND_PX = { line: 20, symbol: 26, gap: 16 };
// Series differ in more than colour, for readers who cannot tell the colours apart.
const DASHES = ["none", "8 6", "8 4 2 4", "2 4", "14 4", "8 3 2 3 2 3", "4 2"];
const MARKERS = [
  "M-4.5,0a4.5,4.5 0 1 0 9,0a4.5,4.5 0 1 0 -9,0", // circle
  "M-4,-4h8v8h-8Z", // square
  "M0,-5.5L5.5,0L0,5.5L-5.5,0Z", // diamond
  "M0,-5.5L5.5,4.5H-5.5Z", // triangle
  "M0,5.5L5.5,-4.5H-5.5Z", // triangle, pointing down
  "M-2,-5.5h4v3.5h3.5v4h-3.5v3.5h-4v-3.5h-3.5v-4h3.5Z", // plus
];
const HOVER_REACH_PX = 40;

const threeDigits = (value) => value.toLocaleString("en", { maximumSignificantDigits: 3 });
const linePath = (points) => `M${points.map(({ xPx, yPx }) => `${xPx},${yPx}`).join("L")}`;
// A log axis has no place for zero.
const isDrawable = ({ xPx, yPx }) => Number.isFinite(xPx) && Number.isFinite(yPx);

// A plot of named series, with a legend that hides and shows them. A subclass also provides
// `symbol(series)`, which draws a series' sample in the legend, centred on the origin.
class SeriesPlot extends Plot {
  hiddenSeries = new Set();

  constructor(container, chart) {
    super(container, { fileName: chart.name, description: chart.title, bands: chart.bands });
    this.chart = chart;
    this.hasLegend = chart.series.length > 1;
  }

  get visibleSeries() {
    return this.chart.series.filter((series) => !this.hiddenSeries.has(series));
  }

  // One field's values, over all the visible series.
  visibleValues(field) {
    return this.visibleSeries.flatMap((series) => series[field]);
  }

  // A series keeps its style while others are hidden.
  styleFor(series, styles) {
    return styles[(series.pattern ?? this.chart.series.indexOf(series)) % styles.length];
  }

  // Spreads the series evenly between -0.5 and 0.5.
  offsetOf(series) {
    return (this.chart.series.indexOf(series) + 0.5) / this.chart.series.length - 0.5;
  }

  marker(series, xPx, yPx) {
    return svgElement("path", {
      class: "marker",
      d: this.styleFor(series, MARKERS),
      transform: `translate(${xPx},${yPx})`,
      fill: series.colour,
    });
  }

  legend() {
    if (!this.hasLegend) return super.legend();
    const entries = [];
    let xPx = 0;
    let yPx = LEGEND_PX.line / 2;
    for (const series of this.chart.series) {
      const name = shortenToFit(series.name, this.widthPx - LEGEND_PX.symbol);
      const widthPx = LEGEND_PX.symbol + textWidthPx(name);
      if (xPx + widthPx > this.widthPx) {
        xPx = 0;
        yPx += LEGEND_PX.line;
      }
      const entry = this.#legendEntry(series, name, widthPx);
      entry.setAttribute("transform", `translate(${xPx},${yPx})`);
      entries.push(entry);
      xPx += widthPx + LEGEND_PX.gap;
    }
    return { entries, heightPx: yPx + LEGEND_PX.line / 2 };
  }

  #legendEntry(series, name, widthPx) {
    const clickTarget = rectanglePath(0, widthPx, -LEGEND_PX.line / 2, LEGEND_PX.line / 2);
    const entry = svgElement(
      "g",
      { class: "legend-entry", opacity: this.hiddenSeries.has(series) ? 0.35 : 1 },
      svgElement("path", { d: clickTarget, "fill-opacity": 0 }),
      svgElement("g", { transform: "translate(11,0)" }, this.symbol(series)),
      svgElement("text", { x: LEGEND_PX.symbol, dy: "0.35em" }, name),
    );
    entry.onclick = (event) => {
      if (event.detail === 2) this.#toggleOthers(series);
      else this.#toggle(series);
      this.draw();
    };
    return entry;
  }

  #toggle(series) {
    if (this.hiddenSeries.has(series)) this.hiddenSeries.delete(series);
    else this.hiddenSeries.add(series);
  }

  // Shows only this series, or every series if the others are hidden already.
  #toggleOthers(series) {
    const others = this.chart.series.filter((other) => other !== series);
    const wasAlone = others.every((other) => this.hiddenSeries.has(other));
    this.hiddenSeries = new Set(wasAlone ? [] : others);
  }
}

// The latency curves, on log axes.
class LinePlot extends SeriesPlot {
  xAxis() {
    return { ...this.chart.x, range: rangeAround(this.visibleValues("x"), this.chart.x.is_log) };
  }

  yAxis() {
    return { ...this.chart.y, range: rangeAround(this.visibleValues("y"), this.chart.y.is_log) };
  }

  areaHeightPx() {
    return 300;
  }

  symbol(series) {
    return this.#line(series, "M-11,0H11");
  }

  marks() {
    return this.visibleSeries.map((series) => {
      const points = this.#pointsOf(series);
      if (points.length === 1) return this.marker(series, points[0].xPx, points[0].yPx);
      return this.#line(series, this.pathThrough(points));
    });
  }

  pathThrough(points) {
    return linePath(points);
  }

  describe(x, y) {
    return [`${threeDigits(y)}% took ${formatNumber(x, 1)} ms or more`];
  }

  hoverAt(point) {
    let nearest = null;
    let nearestPx = HOVER_REACH_PX;
    for (const candidate of this.visibleSeries.flatMap((series) => this.#pointsOf(series))) {
      const distancePx = Math.hypot(candidate.xPx - point.x, candidate.yPx - point.y);
      if (distancePx < nearestPx) {
        nearest = candidate;
        nearestPx = distancePx;
      }
    }
    if (!nearest) return null;
    const { series, x, y, xPx, yPx } = nearest;
    return {
      lines: [legendEntry(series.colour, series.name), ...this.describe(x, y)],
      marks: [this.marker(series, xPx, yPx)],
    };
  }

  #pointsOf(series) {
    const points = series.x.map((x, index) => {
      const y = series.y[index];
      return { series, x, y, xPx: this.x.toPx(x), yPx: this.y.toPx(y) };
    });
    return points.filter(isDrawable);
  }

  #line(series, path) {
    return svgElement("path", {
      class: "series",
      d: path,
      fill: "none",
      stroke: series.colour,
      "stroke-width": 2,
      "stroke-linejoin": "round",
      "stroke-dasharray": this.styleFor(series, DASHES),
    });
  }
}

// Cumulative distributions, which hold their level until the next point.
class CdfPlot extends LinePlot {
  pathThrough(points) {
    const steps = points.map(({ xPx, yPx }) => `H${xPx}V${yPx}`);
    return `M${points[0].xPx},${points[0].yPx}${steps.join("")}`;
  }

  describe(x, y) {
    const { x: xAxis, y: yAxis } = this.chart;
    return [`${xAxis.label}: at most ${threeDigits(x)}`, `${yAxis.label}: ${threeDigits(y)}`];
  }
}

// A level over time. Every series has the same bins, and holds its level across each bin.
class StepPlot extends SeriesPlot {
  get binEdges() {
    return this.chart.series[0].x;
  }

  xAxis() {
    return { ...this.chart.x, range: [this.binEdges[0], this.binEdges.at(-1)] };
  }

  yAxis() {
    return { ...this.chart.y, range: rangeAround(this.visibleValues("y"), false) };
  }

  areaHeightPx() {
    return 140;
  }

  symbol(series) {
    return this.#line(series, "M-11,0H11");
  }

  marks() {
    return this.visibleSeries.map((series) => {
      const start = `M${this.x.toPx(series.x[0])},${this.y.toPx(series.y[0])}`;
      const steps = series.x.map((x, bin) => `H${this.x.toPx(x)}V${this.y.toPx(series.y[bin])}`);
      return this.#line(series, start + steps.join(""));
    });
  }

  hoverAt(point) {
    const timeS = this.x.toValue(point.x);
    const bin = this.binEdges.findLastIndex((edgeS) => edgeS <= timeS);
    if (bin < 0 || bin === this.binEdges.length - 1) return null;
    const startS = formatNumber(this.binEdges[bin], 3);
    const endS = formatNumber(this.binEdges[bin + 1], 3);
    const levels = this.visibleSeries.map((series) => (
      legendEntry(series.colour, `${series.name}: ${formatNumber(series.y[bin], 4)}`)
    ));
    return {
      lines: [htmlElement("b", {}, `${startS} to ${endS} s`), ...levels],
      marks: [this.verticalLine(point.x, "#8a93a0")],
    };
  }

  #line(series, path) {
    const style = { fill: "none", stroke: series.colour, "stroke-width": 1.4 };
    return svgElement("path", { class: "series", d: path, ...style });
  }
}

// A plot whose y values are the names of rows. A subclass also provides
// `formatValue(series, index)`, for the tooltip.
class RowPlot extends SeriesPlot {
  canZoomY = false;
  hasLegend = true;
  rowNames = [...new Set(this.chart.series.flatMap((series) => series.y))];

  yAxis() {
    return { label: "", range: [this.rowNames.length - 0.5, -0.5] };
  }

  areaHeightPx() {
    return 42 * this.rowNames.length;
  }

  yTicks() {
    const maxWidthPx = 0.4 * this.widthPx;
    return this.rowNames.map((name, row) => ({ value: row, label: shortenToFit(name, maxWidthPx) }));
  }

  leftMarginPx() {
    return 10 + Math.max(...this.yTicks().map((tick) => textWidthPx(tick.label)));
  }

  // The tooltip lists the whole row, because a mark can be too thin to point at.
  hoverAt(point) {
    const row = clamp(Math.round(this.y.toValue(point.y)), 0, this.rowNames.length - 1);
    const lines = [htmlElement("b", {}, this.rowNames[row])];
    for (const series of this.visibleSeries) {
      const index = series.y.indexOf(this.rowNames[row]);
      if (index < 0) continue;
      lines.push(legendEntry(series.colour, `${series.name}: ${this.formatValue(series, index)}`));
    }
    return { lines };
  }
}

// Stacked bars. Every series has a value in every row.
class StackPlot extends RowPlot {
  hasYGrid = false;

  xAxis() {
    const totals = this.rowNames.map((_, row) => (
      this.visibleSeries.reduce((total, series) => total + series.x[row], 0)
    ));
    return { ...this.chart.x, range: rangeAround(totals, false) };
  }

  symbol(series) {
    return svgElement("path", { d: rectanglePath(-6, 6, -6, 6), fill: series.colour });
  }

  formatValue(series, index) {
    return formatNumber(series.x[index], 1);
  }

  marks() {
    const halfHeight = 0.31; // in rows
    const bars = [];
    for (const row of this.rowNames.keys()) {
      const top = this.y.toPx(row - halfHeight);
      const bottom = this.y.toPx(row + halfHeight);
      let total = 0;
      for (const series of this.visibleSeries) {
        const left = this.x.toPx(total);
        total += series.x[row];
        const path = rectanglePath(left, this.x.toPx(total), top, bottom);
        const style = { fill: series.colour, stroke: "#fff" };
        bars.push(svgElement("path", { class: "series", d: path, ...style }));
      }
    }
    return bars;
  }
}

// Ratios to a baseline, each with its confidence interval.
class IntervalPlot extends RowPlot {
  xAxis() {
    const values = [1, ...this.visibleValues("low"), ...this.visibleValues("high")];
    return { ...this.chart.x, range: rangeAround(values, this.chart.x.is_log) };
  }

  symbol(series) {
    return this.marker(series, 0, 0);
  }

  formatValue({ x, low, high }, index) {
    return `${threeDigits(x[index])} (${threeDigits(low[index])} to ${threeDigits(high[index])})`;
  }

  marks() {
    const marks = [this.verticalLine(this.x.toPx(1), PALETTE.ink)];
    for (const series of this.visibleSeries) {
      for (const [index, rowName] of series.y.entries()) {
        const yPx = this.y.toPx(this.rowNames.indexOf(rowName) + this.#offsetInRow(series));
        const path = `M${this.x.toPx(series.low[index])},${yPx}H${this.x.toPx(series.high[index])}`;
        const style = { stroke: series.colour, "stroke-width": 2 };
        marks.push(svgElement("path", { class: "series", d: path, ...style }));
        marks.push(this.marker(series, this.x.toPx(series.x[index]), yPx));
      }
    }
    return marks;
  }

  // The series are spread over the middle of a row, so that their intervals do not overlap.
  #offsetInRow(series) {
    const spread = 0.55; // in rows
    return spread * this.offsetOf(series);
  }
}

const PLOT_CLASSES = {
  lines: LinePlot,
  cdf: CdfPlot,
  steps: StepPlot,
  stacks: StackPlot,
  intervals: IntervalPlot,
};

function showCharts(charts) {
  const plots = charts.map((chart) => {
    const PlotClass = PLOT_CLASSES[chart.kind];
    return new PlotClass(byId(`chart-${chart.name}`), chart);
  });
  linkXAxes(plots.filter((plot) => plot instanceof StepPlot));
  for (const plot of plots) plot.show();
}
