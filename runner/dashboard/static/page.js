// This script shows times in the reader's zone, adds the filter, and refreshes a served page.
// The page works without it.
const MINUTE = 60e3, HOUR = 60 * MINUTE, DAY = 24 * HOUR;
const UNITS = [[2 * DAY, DAY, "days"], [HOUR, HOUR, "h"], [MINUTE, MINUTE, "min"]];
const REFRESH_EVERY = MINUTE / 2;
const TONES = ["red", "amber", "green"];
const UTC_MOMENT = /\d\d? [A-Z][a-z]{2} \d{4}, \d\d:\d\d UTC/g;
const DATE = { day: "numeric", month: "short" };
const MOMENT = { ...DATE, year: "numeric", hour: "2-digit", minute: "2-digit" };
const LOCAL_DATE = new Intl.DateTimeFormat("en-GB", DATE);
const LOCAL_MOMENT = new Intl.DateTimeFormat("en-GB", MOMENT);
const ZONED_MOMENT = new Intl.DateTimeFormat("en-GB", { ...MOMENT, timeZoneName: "short" });

const all = (selector) => [...document.querySelectorAll(selector)];

function relative(instant) {
  const ahead = instant - Date.now();
  const unit = UNITS.find(([least]) => Math.abs(ahead) >= least);
  if (!unit) return "now";
  const span = `${Math.floor(Math.abs(ahead) / unit[1])} ${unit[2]}`;
  return ahead > 0 ? `in ${span}` : `${span} ago`;
}

function showRelativeTimes() {
  for (const time of all("time.ago")) time.textContent = relative(new Date(time.dateTime));
  // A dashboard that stops being built would otherwise look healthy for ever.
  const built = new Date(document.getElementById("built").dateTime);
  const stale = document.getElementById("stale");
  if (stale) stale.hidden = Date.now() - built < DAY + 2 * HOUR;
}

function inLocalZone(text) {
  return text.replace(UTC_MOMENT, (moment) => Date.parse(moment) ? ZONED_MOMENT.format(Date.parse(moment)) : moment);
}

function showLocalTimes() {
  for (const time of all("time.local, #built")) {
    const format = time.id === "built" ? ZONED_MOMENT : LOCAL_MOMENT;
    time.title = time.dateTime;
    time.textContent = format.format(new Date(time.dateTime));
  }
  for (const label of all("[data-day]")) label.textContent = LOCAL_DATE.format(new Date(label.dataset.day));
  for (const element of all("[title]")) element.title = inLocalZone(element.title);
  for (const title of all("title")) title.textContent = inLocalZone(title.textContent);
}

// A colour finds every state of that colour. Any other word finds the names and states with a part that starts so.
function matches(row, word) {
  if (TONES.includes(word)) return row.dataset.tone === word;
  const parts = (text) => ` ${text.toLowerCase().replace(/[-_./]/g, " ")}`;
  return parts(row.dataset.find).includes(parts(word));
}

function applyFilter() {
  const filter = document.getElementById("filter");
  if (!filter) return;
  filter.hidden = false;
  // The text is kept in the browser's history, so that Back brings the filter back.
  const text = history.state?.filter ?? "";
  if (filter.value !== text) filter.value = text;
  const words = text.toLowerCase().split(/\s+/);
  const rows = all("[data-find]");
  for (const row of rows) row.hidden = !words.every((word) => matches(row, word));
  document.getElementById("no-match").hidden = rows.some((row) => !row.hidden);
}

function enhance() {
  showRelativeTimes();
  showLocalTimes();
  applyFilter();
}

// The page is fetched and not reloaded, so that it stays in view while the server is away.
async function fetchPage() {
  const response = await fetch(location.origin + location.pathname, { signal: AbortSignal.timeout(2 * MINUTE) });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!page.getElementById("built")) throw new Error("The answer is not a page of the dashboard.");
  return page;
}

function replacePage(page) {
  const source = page.querySelector("main").innerHTML;
  const openStates = new Map(all("details[id]").map((details) => [details.id, details.open]));
  const hadFocus = document.activeElement.id === "filter";
  if (source !== shownSource) {
    // New content would end the reader's selection.
    if (!getSelection().isCollapsed && !hadFocus) return;
    document.querySelector("main").replaceWith(page.querySelector("main"));
    shownSource = source;
  }
  document.querySelector(".bar").replaceWith(page.querySelector(".bar"));
  document.title = page.title;
  for (const details of all("details[id]")) details.open = openStates.get(details.id) ?? details.open;
  enhance();
  if (hadFocus) document.getElementById("filter")?.focus({ preventScroll: true });
}

async function refresh() {
  if (document.hidden || isRefreshing) return;
  isRefreshing = true;
  const page = await fetchPage().catch(() => null);
  isRefreshing = false;
  if (page) replacePage(page);
  document.getElementById("offline").hidden = page !== null;
}

let shownSource = document.querySelector("main").innerHTML;
let isRefreshing = false;
enhance();
setInterval(showRelativeTimes, MINUTE);
addEventListener("input", (event) => {
  history.replaceState({ filter: event.target.value }, "");
  applyFilter();
});
if ("refresh" in document.body.dataset) {
  setInterval(refresh, REFRESH_EVERY);
  document.addEventListener("visibilitychange", refresh);
}
