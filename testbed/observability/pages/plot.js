"use strict";
// What every chart of the report shares: an SVG with axes, a grid, shaded bands and a zoom.
//
// A plot is drawn again from its data after every change. Its styles are SVG attributes and not
// CSS, so that a saved plot looks as it does in the page.

const FONT_FAMILY = "system-ui, sans-serif";
const FONT_PX = 12;
const BAND_FONT_PX = 10;
const GRID_COLOUR = "#e9ecf0";
const TICK_GAP_PX = { x: 60, y: 28 };
const MARGIN_PX = { left: 74, right: 16, top: 8, bandLabels: 12, ticks: 24, axisLabel: 22 };
// More labels would not fit, and the table of faults lists them all.
const MAX_BAND_LABELS = 6;

const isNarrowScreen = () => innerWidth < 600;

// A subclass provides:
//   xAxis(), yAxis()  the axis's `label`, `is_log`, `is_count` and unzoomed `range`
//   areaHeightPx()    the height of the area inside the axes
//   marks()           the SVG elements that show the data
//   hoverAt(point)    the tooltip's `lines` and any `marks` that highlight them, or null
class Plot {
  zoom = { x: null, y: null }; // the ranges that the reader has zoomed to
  linkedPlots = [this]; // the plots that share this plot's x axis
  canZoomY = true;
  hasYGrid = true;

  constructor(container, { fileName, description, bands }) {
    this.container = container;
    this.fileName = fileName;
    this.bands = bands;
    this.overlay = svgElement("g"); // holds a hover's highlight or a drag's selection
    this.svg = svgElement("svg", {
      role: "img",
      "aria-label": description,
      "font-family": FONT_FAMILY,
      "font-size": FONT_PX,
      fill: PALETTE.ink,
    });
    container.append(this.svg);
  }

  // Draws the plot, and keeps it responding to the pointer and to its container's width.
  show() {
    this.draw();
    addInteraction(this);
    const observer = new ResizeObserver(() => {
      // Drawing can change the container's height, which an observer may not do at once.
      if (this.container.clientWidth !== this.widthPx) requestAnimationFrame(() => this.draw());
    });
    observer.observe(this.container);
  }

  draw() {
    this.widthPx = this.container.clientWidth;
    const xAxis = this.xAxis();
    const yAxis = this.yAxis();
    const legend = this.legend();

    const left = this.leftMarginPx();
    const right = this.widthPx - MARGIN_PX.right;
    const top = legend.heightPx + MARGIN_PX.top + (this.bands.length ? MARGIN_PX.bandLabels : 0);
    const bottom = top + this.areaHeightPx();
    this.area = { left, right, top, bottom };
    this.x = new Scale(this.zoom.x ?? xAxis.range, [left, right], xAxis.is_log);
    this.y = new Scale(this.zoom.y ?? yAxis.range, [bottom, top], yAxis.is_log);

    const heightPx = bottom + MARGIN_PX.ticks + (xAxis.label ? MARGIN_PX.axisLabel : 0);
    this.svg.setAttribute("width", this.widthPx);
    this.svg.setAttribute("height", heightPx);
    this.overlay.replaceChildren();
    this.svg.replaceChildren(
      ...legend.entries,
      this.#drawXAxis(xAxis.label),
      this.#drawYAxis(yAxis.label),
      ...this.#drawBandLabels(),
      this.#clipToArea([...this.#drawBands(), ...this.marks(), this.overlay]),
    );
  }

  legend() {
    return { entries: [], heightPx: 0 };
  }

  leftMarginPx() {
    return MARGIN_PX.left;
  }

  xTicks() {
    const ticks = this.x.ticks(TICK_GAP_PX.x);
    return this.xAxis().is_count ? ticks.filter((tick) => Number.isInteger(tick.value)) : ticks;
  }

  yTicks() {
    return this.y.ticks(TICK_GAP_PX.y);
  }

  // The function to call if the reader clicks at this point, or null.
  actionAt(point) {
    return null;
  }

  contains(point) {
    return this.x.clampPx(point.x) === point.x && this.y.clampPx(point.y) === point.y;
  }

  // An axis whose range is left out stays as it is.
  zoomTo({ x, y }) {
    if (y && this.canZoomY) this.zoom.y = y;
    for (const plot of this.linkedPlots) {
      if (x) plot.zoom.x = x;
      plot.draw();
    }
  }

  resetZoom() {
    for (const plot of this.linkedPlots) {
      plot.zoom = { x: null, y: null };
      plot.draw();
    }
  }

  verticalLine(xPx, stroke) {
    return svgElement("path", { d: `M${xPx},${this.area.top}V${this.area.bottom}`, stroke });
  }

  horizontalLine(yPx, stroke) {
    return svgElement("path", { d: `M${this.area.left},${yPx}H${this.area.right}`, stroke });
  }

  #drawXAxis(axisLabel) {
    const { left, right, bottom } = this.area;
    const axis = svgElement("g", { class: "x-axis", "text-anchor": "middle" });
    for (const { value, label } of this.xTicks()) {
      const xPx = this.x.toPx(value);
      const maxXPx = this.widthPx - textWidthPx(label) / 2;
      const position = { class: "tick", x: Math.min(xPx, maxXPx), y: bottom + 17 };
      axis.append(this.verticalLine(xPx, GRID_COLOUR), svgElement("text", position, label));
    }
    const position = { x: (left + right) / 2, y: bottom + 39, "font-size": FONT_PX + 1 };
    axis.append(svgElement("text", position, axisLabel));
    return axis;
  }

  #drawYAxis(axisLabel) {
    const { left, top, bottom } = this.area;
    const axis = svgElement("g", { class: "y-axis", "text-anchor": "end" });
    for (const { value, label, fontPx = FONT_PX } of this.yTicks()) {
      const yPx = this.y.toPx(value);
      if (this.hasYGrid) axis.append(this.horizontalLine(yPx, GRID_COLOUR));
      const position = { class: "tick", x: left - 6, y: yPx, dy: "0.35em", "font-size": fontPx };
      axis.append(svgElement("text", position, label));
    }
    const transform = `translate(12,${(top + bottom) / 2}) rotate(-90)`;
    const position = { transform, "text-anchor": "middle", "font-size": FONT_PX + 1 };
    axis.append(svgElement("text", position, axisLabel));
    return axis;
  }

  #visibleBands() {
    return this.bands.filter((band) => band.end_s >= this.x.low && band.start_s <= this.x.high);
  }

  #drawBands() {
    return this.#visibleBands().map((band) => {
      const left = this.x.clampPx(this.x.toPx(band.start_s));
      const right = this.x.clampPx(this.x.toPx(band.end_s));
      return svgElement("path", {
        d: rectanglePath(left, right, this.area.top, this.area.bottom),
        fill: PALETTE.ink,
        "fill-opacity": 0.07,
        stroke: "#8a93a0",
        "stroke-width": 0.5,
        "stroke-dasharray": "2 2",
      });
    });
  }

  // Labels that would overlap are joined into one.
  #drawBandLabels() {
    const bands = this.#visibleBands();
    if (isNarrowScreen() || bands.length > MAX_BAND_LABELS) return [];
    const labels = [];
    for (const band of bands) {
      const x = this.x.clampPx(this.x.toPx(band.start_s));
      const previous = labels.at(-1);
      if (previous && x < previous.x + textWidthPx(`${previous.text}  `, BAND_FONT_PX)) {
        previous.text += `, then ${band.label}`;
      } else {
        labels.push({ x, text: band.label });
      }
    }
    const style = { y: this.area.top - 4, "font-size": BAND_FONT_PX, fill: "#5b6573" };
    return labels.map(({ x, text }) => svgElement("text", { x, ...style }, text));
  }

  // A nested SVG hides whatever lies outside it. Its view box keeps the outer coordinates.
  #clipToArea(children) {
    const { left: x, top: y } = this.area;
    const width = this.x.lengthPx;
    const height = this.y.lengthPx + 1; // so that a line at zero is not cut in half
    const viewBox = `${x} ${y} ${width} ${height}`;
    return svgElement("svg", { class: "area", x, y, width, height, viewBox }, ...children);
  }
}

// Zooming or panning any of these plots moves the x axis of them all.
function linkXAxes(plots) {
  for (const plot of plots) plot.linkedPlots = plots;
}

function rectanglePath(left, right, top, bottom) {
  return `M${left.toFixed(2)},${top.toFixed(2)}H${right.toFixed(2)}V${bottom.toFixed(2)}`
    + `H${left.toFixed(2)}Z`;
}

const textMeasurer = document.createElement("canvas").getContext("2d");

function textWidthPx(text, fontPx = FONT_PX) {
  textMeasurer.font = `${fontPx}px ${FONT_FAMILY}`;
  return textMeasurer.measureText(text).width;
}

// Keeps the end of the text, because that is where paths and numbered names differ.
function shortenToFit(text, maxWidthPx, fontPx = FONT_PX) {
  if (textWidthPx(text, fontPx) <= maxWidthPx) return text;
  const characters = [...text];
  const shortened = () => `\u2026${characters.join("")}`;
  while (characters.length > 1 && textWidthPx(shortened(), fontPx) > maxWidthPx) {
    characters.shift();
  }
  return shortened();
}
