"use strict";
// The address holds the whole view, as in #rules?q=likes&sort=-score, so links and Back work.
const PAGE = 40;
const sections = [...document.querySelectorAll("main > section")];
const lists = new Map();

function address() {
  const [name, ...query] = location.hash.slice(1).split("?");
  const section = sections.find((candidate) => candidate.id === name) ?? sections[0];
  return [section, new URLSearchParams(query.join("?"))];
}

function matching(items, view) {
  const words = (view.get("q") ?? "").toLowerCase().split(/\s+/).filter(Boolean);
  const found = items.filter(({ data, text }) =>
    words.every((word) => text.includes(word)) &&
    ["id", "level"].every((key) => !view.get(key) || data[key] === view.get(key)) &&
    (!view.has("rule") || data.rules?.split(" ").includes(view.get("rule"))));
  const sort = view.get("sort");
  if (!sort) return found;
  const [key, sign] = sort.startsWith("-") ? [sort.slice(1), -1] : [sort, 1];
  return found.sort((a, b) => sign * (a.data[key] - b.data[key]));
}

function list(section, view, limit = PAGE) {
  const items = lists.get(section);
  const found = matching(items, view);
  const shown = found.slice(0, limit).map((item) => item.element);
  section.querySelector(".items").replaceChildren(...shown);
  section.querySelector("button").hidden = found.length <= limit;
  section.querySelector(".status a").hidden = found.length === items.length;
  const rule = view.has("rule") ? `, derived by rule ${view.get("rule")}` : "";
  const part = found.length < items.length ? `${found.length.toLocaleString("en")} of the ` : "";
  section.querySelector("[role=status]").textContent =
    `${part}${items.length.toLocaleString("en")} on this page${rule}.`;
  return shown;
}

function navigate() {
  const [section, view] = address();
  for (const other of sections) other.hidden = other !== section;
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === `#${section.id}` ? "page" : null;
  }
  if (lists.has(section)) {
    for (const field of section.querySelector("form").elements) field.value = view.get(field.name) ?? "";
    list(section, view)[0]?.toggleAttribute("open", true);
  }
  scrollTo(0, 0);
  return section;
}

for (const section of sections.filter((candidate) => candidate.querySelector(".items"))) {
  lists.set(section, [...section.querySelector(".items").children].map((element) => ({
    element,
    data: element.dataset,
    text: [...element.querySelectorAll("[data-find]")].map((part) => part.textContent).join(" ").toLowerCase(),
  })));
  const form = section.querySelector("form");
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", () => {
    const view = address()[1];
    view.delete("id");
    for (const field of form.elements) view.set(field.name, field.value);
    history.replaceState(null, "", `#${section.id}?${view}`);
    list(section, view);
  });
  section.querySelector("button").addEventListener("click", () => {
    const before = section.querySelector(".items").children.length;
    list(section, address()[1], before + 2 * PAGE)[before].querySelector("summary, a")?.focus();
  });
}
addEventListener("hashchange", () => navigate().focus({ preventScroll: true }));
navigate();
