import { follow, go } from "./address.js";
import { followCall } from "./call.js";
import { connectionsView } from "./connections.js";
import { consoleView } from "./console.js";
import { button, failure, fill, h, load, show } from "./dom.js";
import { healthView } from "./health.js";
import { signInsView } from "./sign_ins.js";

function followTheme() {
  const host = parent.document.documentElement;
  const apply = () => {
    const isFramed = parent !== window;
    const isDark = isFramed ? host.classList.contains("dark") : matchMedia("(prefers-color-scheme: dark)").matches;
    document.documentElement.dataset.theme = isDark ? "dark" : "light";
    if (isFramed) document.body.style.fontFamily = parent.getComputedStyle(parent.document.body).fontFamily;
  };
  new MutationObserver(apply).observe(host, { attributeFilter: ["class"] });
  apply();
}

function tabs(views) {
  const keys = views.map(([, , key]) => key);
  const panels = views.map(() => h("div", { role: "tabpanel", hidden: true }));
  const open = (chosen) => {
    panels.forEach((panel, index) => {
      panel.hidden = index !== chosen;
      buttons[index].setAttribute("aria-selected", index === chosen);
    });
    if (!panels[chosen].firstChild) show(panels[chosen], views[chosen][1]);
  };
  const buttons = views.map(([name], index) => button(name, () => go({ view: keys[index] }), { role: "tab" }));
  const onkeydown = ({ key, target }) => {
    const next = buttons.at((buttons.indexOf(target) + { ArrowRight: 1, ArrowLeft: -1 }[key]) % buttons.length);
    if (key === "ArrowRight" || key === "ArrowLeft") next.focus(), next.click();
  };
  follow(({ view = "" }) => open(Math.max(0, keys.indexOf(view))));
  return [h("header", {}, h("h1", {}, "MCP"), h("div", { role: "tablist", onkeydown }, buttons)), panels];
}

followTheme();
const main = document.querySelector("main");
// Airflow 3.1 does not encode the "+" of a run's id.
const query = Object.fromEntries(new URLSearchParams(location.search.replaceAll("+", "%2B")));
if (query.task_id) followCall(main, query);
else fill(main, tabs([["Health", healthView, ""], ["Test console", consoleView, "console"], ["Connections", connectionsView, "connections"], ["Sign-ins", signInsView, "sign-ins"]]));
// Each view reports a failed load of its own.
if (!query.task_id) load("endpoint").then(({ fault }) => fault && main.firstChild.after(failure(fault)), () => {});
