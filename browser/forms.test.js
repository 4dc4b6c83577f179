// What holds for every form: it acts once, ends on a page that can be reloaded and gone back to, and loses no typing.

import assert from "node:assert/strict";
import { afterEach, test } from "node:test";

import { PASSWORD, press, see, useSite } from "./harness.js";
import { assertIsAt, routesFor } from "./routes.js";
import { UNKNOWN, isbn } from "./site.js";

const site = useSite();
const NEW_PASSWORD = "another long password";
/** No page has a form for these. The first takes one row from a script, and the second takes typing as it is typed. */
const ROUTES_WITHOUT_FORM = ["/jobs/{id}/rows/{number}", "/jobs/{id}/rows/drafts"];

const get = async (user, path) => (await user.api(path)).json();
const count = async (user, list) => (await get(user, `/${list}`))[list].length;
const post = (user, path) => user.api(path, { method: "POST" });

/** Jobs that never end by themselves, and that would keep later ones from their host. */
let endless = [];
afterEach(async () => {
  for (const { user, id } of endless) await user.api(`/jobs/${id}`, { method: "DELETE" });
  endless = [];
});

/** Prepares a form on a job that never ends, after an action if one is given, and expects one of some states. */
function onEndlessJob({ path = "", action, states }) {
  return async (user) => {
    const id = await user.upload("downloads", `${site.originUrl}/silent/file`);
    endless.push({ user, id });
    if (action) await post(user, `/jobs/${id}/${action}`);
    const hasActedOnce = async () => states.includes((await get(user, `/jobs/${id}`)).state);
    return { address: `/jobs/${id}${path}`, hasActedOnce };
  };
}

async function imported(user, number) {
  const id = await user.upload("imports", isbn(number));
  await user.finished(id);
  return id;
}

async function isSignedIn(page) {
  return (await page.request.get("/account", { maxRedirects: 0 })).ok();
}

function onPage(address, hasActedOnce) {
  return async (user) => ({ address, hasActedOnce: (page) => hasActedOnce(page, user) });
}

/**
 * `prepare` makes what the form needs, and returns its page's address and a check of its effect. `typed` is by label.
 * `ends` is text on the page that follows. `refusal` is typing that is refused, with the field at fault.
 */
const FORMS = [
  {
    button: "Save and sign in",
    route: "/welcome/{secret}",
    needsNoSession: true,
    prepare: async (user) => ({
      address: (await site.haul("user", "link", user.name)).trim(),
      hasActedOnce: isSignedIn,
    }),
    typed: () => ({ Password: NEW_PASSWORD }),
    ends: "Bring your books",
  },
  {
    button: "Sign in",
    route: "/sign-in",
    needsNoSession: true,
    prepare: onPage("/sign-in", isSignedIn),
    typed: (user) => ({ Name: user.name, Password: PASSWORD }),
    ends: "Bring your books",
    refusal: { typed: { Password: "a wrong password" }, field: "Password" },
  },
  {
    button: "Sign out",
    route: "/sign-out",
    endsSession: true,
    prepare: onPage("/account", async (page) => !(await isSignedIn(page))),
    ends: "No account, or no password?",
  },
  {
    button: "Change the password",
    route: "/account/password",
    prepare: onPage("/account", async (page, user) => {
      const body = new URLSearchParams({ name: user.name, password: NEW_PASSWORD });
      const reply = await fetch(`${site.url}/sign-in`, { method: "POST", body, redirect: "manual" });
      return reply.status === 303 && (await isSignedIn(page));
    }),
    typed: () => ({ "Current password": PASSWORD, "New password": NEW_PASSWORD }),
    ends: "Your password is changed",
    refusal: { typed: { "Current password": "a wrong password" }, field: "Current password" },
  },
  {
    button: "Make a token",
    route: "/account/tokens",
    prepare: onPage("/account", async (_, user) => (await count(user, "tokens")) === 2),
    typed: () => ({ "What the token is for": "a <b>script" }),
    ends: "Copy your token now",
  },
  {
    button: "Revoke",
    route: "/account/tokens/{id}",
    prepare: async (user) => {
      const request = { method: "POST", headers: { "content-type": "application/json" }, body: '{"label":"old"}' };
      const { id } = await (await user.api("/tokens", request)).json();
      return { address: `/account/tokens/${id}`, hasActedOnce: async () => (await count(user, "tokens")) === 1 };
    },
    ends: "The token is revoked",
  },
  {
    button: "Import books",
    route: "/imports",
    prepare: onPage("/", async (_, user) => (await count(user, "jobs")) === 1),
    typed: () => ({ "Or paste": `${isbn(1)}\n${isbn(2)}` }),
    ends: /2 of 2 rows imported|To go/,
    refusal: { typed: { "Or paste": "no numbers </textarea> here" }, field: "Or paste" },
  },
  {
    button: "Download files",
    route: "/downloads",
    prepare: onPage("/?files", async (_, user) => (await count(user, "jobs")) === 1),
    typed: () => ({ "Or paste": `${site.originUrl}/files/a.txt` }),
    ends: "Report",
    refusal: { typed: { "Or paste": "no addresses here" }, field: "Or paste" },
  },
  {
    button: "Pause",
    route: "/jobs/{id}/{action}",
    prepare: onEndlessJob({ states: ["paused"] }),
    ends: "Resume",
  },
  {
    button: "Resume",
    route: "/jobs/{id}/{action}",
    prepare: onEndlessJob({ action: "pause", states: ["queued", "running"] }),
    ends: /^Pause$/,
  },
  {
    button: "Try the rest again",
    route: "/jobs/{id}/{action}",
    prepare: onEndlessJob({ action: "cancel", states: ["queued", "running"] }),
    ends: /^Pause$/,
  },
  {
    button: "Cancel the job",
    route: "/jobs/{id}/cancel",
    prepare: onEndlessJob({ path: "/cancel", states: ["cancelled"] }),
    ends: "Try the rest again",
  },
  {
    button: "Delete",
    route: "/jobs/{id}/delete",
    prepare: async (user) => ({
      address: `/jobs/${await imported(user, 1)}/delete`,
      hasActedOnce: async () => (await count(user, "jobs")) === 0,
    }),
    ends: "The job is deleted",
  },
  {
    button: "Send corrections",
    route: "/jobs/{id}/rows",
    prepare: async (user) => {
      const id = await imported(user, UNKNOWN);
      return { address: `/jobs/${id}/rows`, hasActedOnce: async () => (await user.finished(id)).done === 1 };
    },
    typed: () => ({ "ISBN for line 1": isbn(1) }),
    ends: /Fixed|Show the result/,
  },
  {
    button: "Save",
    route: "/library/{isbn}/edit",
    prepare: async (user) => {
      await imported(user, 1);
      const hasActedOnce = async () => String((await get(user, "/books")).books[0].shelves) === "lent";
      return { address: `/library/${isbn(1)}`, hasActedOnce };
    },
    typed: () => ({ "New shelves": "lent" }),
    ends: "Your changes are saved",
  },
  {
    button: "Take it out",
    route: "/library/{isbn}",
    prepare: async (user) => {
      await imported(user, 1);
      return { address: `/library/${isbn(1)}/remove`, hasActedOnce: async () => (await count(user, "books")) === 0 };
    },
    ends: "is out of your library",
  },
];

const field = (page, label) => page.getByLabel(new RegExp(`^${label}`)).and(page.locator("input, textarea"));

async function fill(page, typed) {
  for (const [label, text] of Object.entries(typed)) await field(page, label).fill(text);
}

async function assertIsKept(page, typed) {
  for (const [label, text] of Object.entries(typed)) {
    assert.equal(await field(page, label).inputValue(), /password/i.test(label) ? "" : text, label);
  }
}

/** Opens a form's page as a new user, and fills it in. */
async function openForm(form, options) {
  const user = await site.newUser();
  const { address, hasActedOnce } = await form.prepare(user);
  const page = await site.reopen({ user: form.needsNoSession ? undefined : user, ...options });
  const typed = form.typed?.(user) ?? {};
  await page.goto(address);
  await fill(page, typed);
  return { user, page, typed, hasActedOnce: () => hasActedOnce(page) };
}

/** Has two copies of each form reach the server, at once and before the browser's own. Returns their answers. */
async function sendCopiesFirst(page, route) {
  const answers = [];
  await page.route("**", async (held) => {
    const request = held.request();
    if (request.method() !== "POST" || request.url().endsWith("/drafts")) return held.continue();
    assertIsAt(request.url(), route);
    const { accept, cookie = "", "content-type": type } = await request.allHeaders();
    const headers = { accept, cookie, "content-type": type };
    const copy = () =>
      fetch(request.url(), { method: "POST", headers, body: request.postDataBuffer(), redirect: "manual" });
    for (const { status, headers } of await Promise.all([copy(), copy()])) {
      answers.push({ url: request.url(), status, location: headers.get("location"), cookies: headers.getSetCookie() });
    }
    await held.continue();
  });
  return answers;
}

/** Reloads, and goes back and forward. None of these may send a form, or show anything but a page of the site. */
async function reloadAndGoBack(page, afterEachStep = async () => {}) {
  const posted = [];
  const notePost = (request) => request.method() === "POST" && posted.push(request.url());
  page.on("request", notePost);
  assert.equal((await page.reload()).status(), 200);
  await afterEachStep();
  await page.goBack();
  await page.getByRole("link", { name: "haul", exact: true }).waitFor();
  await page.goForward();
  await page.getByRole("heading", { level: 1 }).waitFor();
  await afterEachStep();
  page.off("request", notePost);
  assert.deepEqual(posted, []);
}

async function assertDoubleClickActsOnce(page, form, hasActedOnce) {
  const answers = await sendCopiesFirst(page, form.route);
  await page.getByRole("button", { name: form.button, exact: true }).dblclick();
  await see(page, form.ends);
  assert.equal(answers[0].status, 303);
  for (const answer of answers) assert.deepEqual(answer, answers[0]);
  assert.ok(await hasActedOnce());
  await reloadAndGoBack(page);
  assert.ok(await hasActedOnce());
  const { status } = await fetch(answers[0].url, { redirect: "manual" });
  assert.notEqual(status, 405);
}

test("every route that takes a form is in the table", () => {
  const routes = new Set([...FORMS.map((form) => form.route), ...ROUTES_WITHOUT_FORM]);
  assert.deepEqual([...routes].sort(), routesFor("post"));
});

// This must come before any test that makes a user.
test("Make the account: a refusal keeps the name, and a double click signs in", async () => {
  const page = await site.reopen();
  await page.goto(site.link);
  await fill(page, { Name: "<first>", Password: PASSWORD });
  await press(page, "Make the account");
  await page.locator("[name=name][aria-invalid]:focus").waitFor();
  await reloadAndGoBack(page, () => assertIsKept(page, { Name: "<first>" }));
  await fill(page, { Name: "first", Password: PASSWORD });
  const form = { button: "Make the account", route: "/welcome/{secret}", ends: "Bring your books" };
  await assertDoubleClickActsOnce(page, form, () => isSignedIn(page));
  assert.equal(await site.haul("user", "list"), "first\n");
});

for (const form of FORMS) {
  for (const javaScriptEnabled of [true, false]) {
    const scripts = `${javaScriptEnabled ? "with" : "without"} JavaScript`;
    test(`${form.button}: a double click, a reload and Back act once ${scripts}`, async () => {
      const { page, hasActedOnce } = await openForm(form, { javaScriptEnabled });
      assert.ok(!(await hasActedOnce()));
      await assertDoubleClickActsOnce(page, form, hasActedOnce);
    });
  }
}

for (const form of FORMS.filter((form) => form.refusal)) {
  test(`${form.button}: a refusal stands at its field and keeps the typing, through a reload and Back`, async () => {
    const { page, typed, hasActedOnce } = await openForm(form);
    await fill(page, form.refusal.typed);
    await press(page, form.button);
    const atFault = field(page, form.refusal.field).and(page.locator("[aria-invalid]"));
    await atFault.and(page.locator(":focus")).waitFor();
    await reloadAndGoBack(page, async () => {
      await page.locator(`#${await atFault.getAttribute("aria-describedby")}`).waitFor();
      await assertIsKept(page, { ...typed, ...form.refusal.typed });
    });
    await fill(page, typed);
    await press(page, form.button);
    await see(page, form.ends);
    assert.ok(await hasActedOnce());
  });
}

for (const form of FORMS.filter((form) => !form.needsNoSession && !form.endsSession)) {
  test(`${form.button}: an ended session and a stale page lose nothing, and the next press works`, async () => {
    const { user, page, typed, hasActedOnce } = await openForm(form);
    const passwords = Object.fromEntries(Object.entries(typed).filter(([label]) => /password/i.test(label)));
    const { pathname } = new URL(page.url());
    await site.cutLiveUpdates(page);

    await site.endSession(page);
    await press(page, form.button);
    await see(page, "You were signed out. Sign in");
    await fill(page, { Name: user.name, Password: PASSWORD });
    await press(page, "Sign in");
    await see(page, "nothing has been done yet");
    assert.equal(new URL(page.url()).pathname, pathname);
    await assertIsKept(page, typed);

    await site.signIn(page, user);
    await fill(page, passwords);
    await press(page, form.button);
    await see(page, "This page was out of date");
    await assertIsKept(page, typed);
    assert.ok(!(await hasActedOnce()));

    await page.unrouteAll();
    await fill(page, passwords);
    await press(page, form.button);
    await see(page, form.ends);
    assert.ok(await hasActedOnce());
  });
}

test("the second click of a double click does not press the button that has taken the first one's place", async () => {
  const pause = FORMS.find((form) => form.button === "Pause");
  const { page, hasActedOnce } = await openForm(pause);
  await press(page, "Pause");
  await page.getByRole("button", { name: "Resume" }).hover();
  await page.waitForLoadState();
  await page.evaluate(() => addEventListener("submit", () => (document.title = "sent")));
  await page.mouse.down({ clickCount: 2 });
  await page.mouse.up({ clickCount: 2 });
  assert.notEqual(await page.title(), "sent");
  await page.reload();
  assert.ok(await hasActedOnce());
});
