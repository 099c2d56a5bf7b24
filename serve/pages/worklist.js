// Lists the cases, and for an admin also the users.

import { call, fill, make, statusOf } from "./page.js";

const TASKS = { hca: "Ganglion cells", eos: "Eosinophils" };

function table(titles, rows) {
  const row = (tag, cells) => make("tr", {}, cells.map((cell) => make(tag, {}, cell)));
  return make("table", {}, row("th", titles), rows.map((cells) => row("td", cells)));
}

export async function showWorklist(view, me) {
  const cases = await call("cases");
  const isAdmin = me.role === "admin";
  const section = (title, chosen) =>
    chosen.length > 0 && [
      make("h2", {}, `${title} (${chosen.length})`),
      table(
        ["Case", "Specimen", "Looking for", "Status", "Run", isAdmin ? "" : "Your reading"],
        chosen.map((each) => [
          make("a", { href: isAdmin ? `cases/${each.id}/report.html` : `#${each.id}` }, each.case),
          each.specimen,
          TASKS[each.kind],
          statusOf(each),
          `${each.run}, ${each.added.slice(0, 10)}`,
          each.outcome ?? (each.begun ? { hca: "begun", eos: "corrected" }[each.kind] : ""),
        ]),
      ),
    ];
  fill(
    view,
    section("In doubt, for an expert", cases.filter((each) => each.awaits_expert)),
    section(isAdmin ? "Cases" : "To read", cases.filter((each) => !each.awaits_expert && !each.outcome)),
    section("Signed", cases.filter((each) => !each.awaits_expert && each.outcome)),
    !cases.length && make("p", {}, "There are no cases yet. They come from jobs, and from the server's runs=."),
    isAdmin && (await administration(make("div"))),
  );
}

async function administration(view, news) {
  const name = make("input", { required: "", "aria-label": "Name", placeholder: "Name" });
  const roles = ["reader", "expert", "client", "admin"].map((role) => make("option", {}, role));
  const role = make("select", { "aria-label": "Role" }, roles);
  const show = (holder, { token }) => administration(view, [`The token of ${holder}, shown this once: `, make("code", {}, token)]);
  const onsubmit = async () => show(name.value, await call("users", { name: name.value, role: role.value }));
  const renew = async (user) => show(user.name, await call(`users/${user.id}/token`, {}));
  async function revoke(user) {
    await call(`users/${user.id}`, undefined, "DELETE");
    administration(view);
  }
  const users = (await call("users")).map((user) => [
    user.name,
    user.role,
    user.revoked ? "revoked" : make("button", { onclick: () => revoke(user) }, "Revoke"),
    make("button", { onclick: () => renew(user) }, "Replace the token"),
  ]);
  return fill(
    view,
    make("h2", {}, "Users"),
    make("p", {}, "An admin sees every reading, and so scores none. To review, sign in as a reader or an expert."),
    table(["Name", "Role", "", ""], users),
    make("form", { class: "bar", method: "dialog", onsubmit }, name, role, make("button", {}, "Add a user")),
    news && make("p", {}, news),
    make("p", {}, make("a", { href: "study.html" }, "Reader study"), " · ", make("a", { href: "docs" }, "API")),
  );
}
