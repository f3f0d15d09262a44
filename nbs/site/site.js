const root = new URL(".", document.currentScript.src);

// A figure's frames lie in one folder, each named by the steps of the controls.
for (const form of document.querySelectorAll("form.controls")) {
  const picture = form.nextElementSibling;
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

// Search: every word must occur. A heading counts for more than text, and the menu's order breaks ties.
const search = document.querySelector("[role=search]");
const [field, results] = search.children;

function score([title, page, , text], words) {
  const [heading, rest] = [title.toLowerCase(), `${page} ${text}`.toLowerCase()];
  if (!words.every((word) => heading.includes(word) || rest.includes(word))) return 0;
  const phrase = words.join(" ");
  if (heading === phrase) return 100;
  if (heading.includes(phrase)) return title === page ? 60 : 50;
  return 1 + 10 * words.filter((word) => heading.includes(word)).length + 5 * rest.includes(phrase);
}

function result([title, page, address, text], word) {
  const [item, link, excerpt] = ["li", "a", "small"].map((tag) => document.createElement(tag));
  const from = Math.max(0, text.toLowerCase().indexOf(word) - 40);
  excerpt.textContent = `${from ? "…" : ""}${text.slice(from, from + 120)}…`;
  link.href = new URL(address, root);
  link.append(title === page ? title : `${title} · ${page}`, excerpt);
  item.append(link);
  return item;
}

function showResults() {
  const words = field.value.toLowerCase().match(/\S+/g);
  if (!words || !window.sections) return results.replaceChildren();
  const found = window.sections
    .map((section) => [score(section, words), section])
    .filter(([points]) => points)
    .sort((a, b) => b[0] - a[0]);
  results.replaceChildren(...found.slice(0, 20).map(([, section]) => result(section, words[0])));
  if (!found.length) results.innerHTML = "<li><small>Nothing found.</small></li>";
}

function loadIndex() {
  const script = document.createElement("script");
  Object.assign(script, { src: new URL("search.js", root), onload: showResults });
  document.head.append(script);
}
field.addEventListener("focus", loadIndex, { once: true });
field.addEventListener("focus", showResults);
field.addEventListener("input", showResults);
search.addEventListener("submit", (event) => {
  event.preventDefault();
  results.querySelector("a")?.click();
});
addEventListener("click", ({ target }) => {
  if (target !== field) setTimeout(() => results.replaceChildren()); // once a link has been followed
});

// The menu opens at this page.
const menu = document.querySelector("nav");
const current = [...menu.querySelectorAll("a")].find((link) => link.pathname === location.pathname);
if (current) {
  current.setAttribute("aria-current", "page");
  for (const part of menu.querySelectorAll("details")) part.open = part.contains(current);
  menu.scrollTop = current.offsetTop - innerHeight / 2;
}
