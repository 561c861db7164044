"use strict";
// Draws the chart of kind "points": labelled points in order, their bands, and lines at limits.

const POINT_PX = { radius: 7, ring: 10, labelGap: 13, labelHeight: 14 };
const AXIS_PADDING = 0.1; // of an axis, so that the outermost labels fit
const NAME_SPREAD = 0.35; // of the distance between two names
const MAX_LABEL_SHIFTS = 6;
const MAX_LABEL_WIDTH_PX = 160;

const boxesOverlap = (a, b) => (
  a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom
);

const isCurve = (series) => series.is_joined && series.x.length > 1;

class PointPlot extends SeriesPlot {
  xAxis() {
    const { names } = this.chart.x;
    return { ...this.chart.x, range: names.length ? [-0.5, names.length - 0.5] : this.#range("x") };
  }

  yAxis() {
    return { ...this.chart.y, range: this.#range("y") };
  }

  areaHeightPx() {
    return this.chart.x.names.length ? 200 : 340;
  }

  // If the names do not all fit, every second or third one is shown.
  xTicks() {
    const { names } = this.chart.x;
    if (!names.length) return super.xTicks().filter((tick) => tick.value >= 0);
    const labels = names.map((name) => shortenToFit(name, MAX_LABEL_WIDTH_PX));
    const widestPx = 8 + Math.max(...labels.map((label) => textWidthPx(label)));
    const stride = Math.ceil(widestPx / this.x.pxPerUnit);
    return labels
      .map((label, value) => ({ value, label }))
      .filter(({ value }) => value % stride === 0 && this.x.low <= value && value <= this.x.high);
  }

  symbol(series) {
    const line = this.#line(series, "M-11,0H11");
    if (!series.has_markers) return line;
    const marker = this.marker(series, 0, 0);
    return isCurve(series) ? svgElement("g", {}, line, marker) : marker;
  }

  marks() {
    const points = this.#visiblePoints();
    return [
      ...this.visibleSeries.flatMap((series) => this.#band(series)),
      ...this.chart.limits.flatMap((limit) => this.#limit(limit)),
      ...this.visibleSeries.flatMap((series) => this.#curve(series)),
      ...points.flatMap((point) => this.#point(point)),
      ...this.#labels(points),
    ];
  }

  // Points often coincide, so the tooltip lists all that are nearest.
  hoverAt(pointer) {
    const distancePx = ({ xPx, yPx }) => Math.hypot(xPx - pointer.x, yPx - pointer.y);
    const points = this.#visiblePoints();
    const nearestPx = Math.min(...points.map(distancePx));
    if (nearestPx > HOVER_REACH_PX) return null;
    const nearest = points.filter((point) => distancePx(point) < nearestPx + 1);
    const lines = nearest.flatMap(({ series, label, x, y, low, high }) => [
      legendEntry(series.colour, label ? `${series.name}: ${label}` : series.name),
      `${this.chart.x.label}: ${this.chart.x.names[x] ?? threeDigits(x)}`,
      `${this.chart.y.label}: ${threeDigits(y)}`
        + (low < high ? ` (${threeDigits(low)} to ${threeDigits(high)})` : ""),
    ]);
    return { lines };
  }

  // A linear range starts a little below zero, so that a point at zero is whole.
  #range(axis) {
    const limits = this.chart.limits.filter((limit) => limit.axis === axis);
    const values = [...this.visibleValues(axis), ...limits.map((limit) => limit.value)];
    if (axis === "y") values.push(...this.visibleValues("low"), ...this.visibleValues("high"));
    if (this.chart[axis].is_log) return rangeAround(values, true);
    const high = Math.max(0, ...values) || 1;
    return [-high * AXIS_PADDING / 2, high * (1 + AXIS_PADDING)];
  }

  #pointsOf(series) {
    // Along an axis of names the series stand side by side, so that equal values all show.
    const offset = this.chart.x.names.length ? NAME_SPREAD * this.offsetOf(series) : 0;
    const points = series.x.map((x, index) => {
      const y = series.y[index];
      const position = { xPx: this.x.toPx(x + offset), yPx: this.y.toPx(y) };
      const band = { low: series.low[index], high: series.high[index] };
      const look = { label: series.labels[index], style: series.styles[index] };
      return { series, x, y, ...position, ...band, ...look };
    });
    return points.filter(isDrawable);
  }

  #visiblePoints() {
    return this.visibleSeries.flatMap((series) => this.#pointsOf(series));
  }

  #curve(series) {
    const points = this.#pointsOf(series);
    return points.length && isCurve(series) ? [this.#line(series, linePath(points))] : [];
  }

  #line(series, path) {
    const style = { fill: "none", stroke: series.colour, "stroke-width": 1.5 };
    const dashes = { "stroke-dasharray": this.styleFor(series, DASHES) };
    return svgElement("path", { class: "series", d: path, ...style, ...dashes });
  }

  // The band around a curve, or the error bars of points that no line joins.
  #band(series) {
    const points = this.#pointsOf(series);
    if (!series.low.length || !points.length) return [];
    const edge = (point, side) => (
      { xPx: point.xPx, yPx: this.y.clampPx(this.y.toPx(point[side])) }
    );
    const lows = points.map((point) => edge(point, "low"));
    const highs = points.map((point) => edge(point, "high"));
    const bars = lows.map((low, index) => linePath([low, highs[index]]));
    const shape = isCurve(series)
      ? { d: linePath([...lows, ...highs.reverse()]), fill: series.colour, "fill-opacity": 0.15 }
      : { d: bars.join(""), stroke: series.colour };
    return [svgElement("path", { class: "band", ...shape })];
  }

  #point({ series, style, xPx, yPx }) {
    if (!series.has_markers) return [];
    const marker = this.marker(series, xPx, yPx);
    marker.setAttribute("stroke", series.colour);
    marker.setAttribute("stroke-width", 1.5);
    if (style === "hollow") marker.setAttribute("fill", "#fff");
    if (style !== "ringed") return [marker];
    const ring = { fill: "none", stroke: PALETTE.ink, "stroke-width": 2 };
    const position = { cx: xPx, cy: yPx, r: POINT_PX.ring };
    return [marker, svgElement("circle", { class: "ring", ...position, ...ring })];
  }

  #limit({ label, axis, value }) {
    const px = this[axis].toPx(value);
    if (!Number.isFinite(px)) return [];
    const line = axis === "x"
      ? this.verticalLine(px, PALETTE.ink)
      : this.horizontalLine(px, PALETTE.ink);
    line.setAttribute("stroke-dasharray", "5 4");
    const maxXPx = this.area.right - textWidthPx(label) - 4;
    const position = axis === "x"
      ? { x: px + 6 < maxXPx ? px + 6 : px - 6 - textWidthPx(label), y: this.area.top + 12 }
      : { x: maxXPx, y: px - 5 };
    return [line, svgElement("text", { class: "limit", ...position, fill: PALETTE.ink }, label)];
  }

  // Each label takes the nearest free place beside its point. The ringed point is labelled first.
  #labels(points) {
    const { radius } = POINT_PX;
    const taken = points.map(({ xPx, yPx }) => (
      { left: xPx - radius, right: xPx + radius, top: yPx - radius, bottom: yPx + radius }
    ));
    const labelled = points.filter((point) => point.label);
    labelled.sort((a, b) => (b.style === "ringed") - (a.style === "ringed"));
    return labelled.flatMap((point) => {
      const text = shortenToFit(point.label, MAX_LABEL_WIDTH_PX);
      const places = this.#placesBeside(point, textWidthPx(text));
      const place = places.find((box) => !taken.some((other) => boxesOverlap(box, other)));
      if (!place) return []; // The tooltip still names the point.
      taken.push(place);
      const position = { x: place.left, y: (place.top + place.bottom) / 2, dy: "0.35em" };
      const halo = { stroke: "#fff", "stroke-width": 3, "paint-order": "stroke" };
      return [svgElement("text", { class: "point-label", ...position, ...halo }, text)];
    });
  }

  #placesBeside({ xPx, yPx }, widthPx) {
    const { labelGap, labelHeight } = POINT_PX;
    const boxAt = (left, middle) => (
      { left, right: left + widthPx, top: middle - labelHeight / 2, bottom: middle + labelHeight / 2 }
    );
    const places = [];
    for (let shift = 0; shift <= MAX_LABEL_SHIFTS; shift++) {
      for (const middle of [yPx - shift * labelHeight, yPx + shift * labelHeight]) {
        places.push(boxAt(xPx + labelGap, middle), boxAt(xPx - labelGap - widthPx, middle));
      }
    }
    const { left, right, top, bottom } = this.area;
    return places.filter((box) => (
      box.left >= left && box.right <= right && box.top >= top && box.bottom <= bottom
    ));
  }
}

PLOT_CLASSES.points = PointPlot;
