// A figure's frames lie in one folder, each named by the steps of the controls.
for (const form of document.querySelectorAll("form.controls")) {
  const picture = form.parentElement.querySelector("img");
  const controls = [...form.querySelectorAll("input, select")];
  const frame = (steps) => new URL(`${steps.join("-")}.webp`, picture.src);
  const steps = () => controls.map((control) => Number(control.value));

  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", ({ target }) => {
    picture.src = frame(steps());
    if (target.type !== "range") return;
    const label = JSON.parse(target.dataset.labels)[target.value];
    target.nextElementSibling.value = label;
    target.setAttribute("aria-valuetext", label);
  });
  // Fetch the frames along a slider as soon as it is touched, so that dragging is smooth.
  for (const start of ["pointerdown", "focusin"]) {
    form.addEventListener(start, ({ target }) => {
      if (target.type !== "range") return;
      for (let step = 0; step <= target.max; step++) {
        new Image().src = frame(steps().with(controls.indexOf(target), step));
      }
    });
  }
}

// An equation that cannot break any further is made small enough for its line.
function fitEquations() {
  const formulas = [...document.querySelectorAll(".formula")];
  for (const formula of formulas) formula.style.fontSize = "";
  for (const formula of formulas) {
    const share = formula.clientWidth / formula.scrollWidth;
    if (share < 1) formula.style.fontSize = `${Math.floor(98 * share)}%`;
  }
}
addEventListener("resize", fitEquations);
addEventListener("load", () => document.fonts.ready.then(fitEquations));

// A chart shrinks to fit its column until its smallest labels are ten pixels high. Then it scrolls.
const SMALLEST_SCALE = 0.8;
for (const chart of document.querySelectorAll("img.chart")) {
  const fullWidth = parseFloat(chart.getAttribute("width") ?? chart.style.width);
  chart.style.minWidth = `${SMALLEST_SCALE * fullWidth}px`;
  const box = Object.assign(document.createElement("div"), { className: "scrolls" });
  chart.replaceWith(box);
  box.append(chart);
}
