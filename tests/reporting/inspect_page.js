// What a reader would find wrong with a page. Each function returns its faults, as text.
window.inspectPage = (() => {
  const isShown = element => element.checkVisibility({visibilityProperty: true}) && element.getClientRects().length;
  const shown = selector => [...document.querySelectorAll(selector)].filter(isShown);
  const describe = element => `${element.tagName} ${element.closest("[id]")?.id ?? ""} "${element.textContent.trim().slice(0, 50)}"`;
  const holdsText = element => [...element.childNodes].some(node => node.nodeType === Node.TEXT_NODE && node.data.trim());

  function clipped() {
    const faults = [];
    for (const element of shown("main, main *:not(svg *)")) {
      const box = element.getBoundingClientRect();
      const spills = element.clientWidth && element.scrollWidth > element.clientWidth + 1 && !element.matches("input, select");
      if (spills || box.left < -1 || box.right > document.documentElement.clientWidth + 1) faults.push(describe(element));
    }
    for (const text of shown(".chart :is(.role-axis, .role-legend) text").filter(text => getComputedStyle(text).opacity !== "0")) {
      const box = text.getBoundingClientRect(), frame = text.closest("svg").getBoundingClientRect();
      if (box.left < frame.left - 2 || box.right > frame.right + 2) faults.push(describe(text));
    }
    return faults;
  }

  const channels = colour => colour.match(/[\d.]+/g).map(Number);
  function luminance(colour) {
    const [red, green, blue] = channels(colour).map(value => value / 255).map(value => value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4);
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
  }
  function backdrop(element) {
    const colour = getComputedStyle(element).backgroundColor;
    return channels(colour)[3] === 0 ? backdrop(element.parentElement) : colour;
  }
  function contrast(colour, element) {
    const [darker, lighter] = [luminance(colour), luminance(backdrop(element))].sort((a, b) => a - b);
    return (lighter + 0.05) / (darker + 0.05);
  }

  // WCAG 2 asks for 4.5 to 1 of text, and 3 to 1 of the lines and bars that carry a chart's meaning.
  function faint() {
    const texts = shown("main *").filter(holdsText).map(text => [text, text.closest("svg") ? "fill" : "color", 4.5]);
    const lines = shown(".role-mark:is(.mark-line, .mark-rule) > *").map(line => [line, "stroke", 3]);
    const bars = shown(".role-mark.mark-rect > *").map(bar => [bar, "fill", 3]);
    return [...texts, ...lines, ...bars]
      .filter(([element, paint, least]) => contrast(getComputedStyle(element)[paint], element) < least)
      .map(([element]) => describe(element));
  }

  const controls = () => shown("a, button, input, select, summary");
  const reached = new Set();
  addEventListener("focusin", ({target}) => getComputedStyle(target).outlineStyle !== "none" && reached.add(target));

  function repeatedFigures() {
    const figures = {};
    for (const figure of document.querySelectorAll("[data-same]")) (figures[figure.dataset.same] ??= []).push(figure.textContent.trim());
    return figures;
  }

  return {
    clipped,
    faint,
    repeatedFigures,
    controlCount: () => controls().length,
    unreached: () => controls().filter(control => !reached.has(control)).map(describe),
    cellCount: () => shown("td").filter(cell => cell.textContent.trim()).length,
  };
})();
