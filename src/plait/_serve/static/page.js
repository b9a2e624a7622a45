// The page: its form, and its requests. views.js draws the answers.
import { element, table, view } from "./views.js";

const part = (id) => document.getElementById(id);
const WANTED = { picture: "Drop or choose a picture", sound: "Drop or choose a recording" };
const TABLES = ["csv", "tsv", "xlsx", "jsonl"];

let models = [], messages = [], underWay = new AbortController();

const model = () => models[part("model").selectedIndex];
const boxes = () => [...part("fields").querySelectorAll("input, textarea")];
const isChat = () => model().chats && part("chat").checked;

async function request(path, body) {
  const headers = part("token").value ? { Authorization: `Bearer ${part("token").value}` } : {};
  const posted = body && { method: "POST", body: JSON.stringify({ model: model().id, ...body }) };
  const response = await fetch(path, { headers, signal: underWay.signal, ...posted });
  part("sign-in").hidden = response.status !== 401;
  if (!response.ok) throw new Error((await response.json()).error.message);
  return response;
}

// Only one thing is under way at a time, and the server stops work on any other.
async function attempt(action) {
  underWay.abort();
  const own = (underWay = new AbortController());
  for (const id of ["answer", "error"]) part(id).replaceChildren();
  part("raw").hidden = true;
  part("status").textContent = "Working…";
  try {
    await action();
  } catch (error) {
    if (!own.signal.aborted) part("error").textContent = error.message;
  }
  if (own === underWay) part("status").textContent = "";
}

function showForm() {
  const { input, fields, task, chats } = model(), takesFiles = input in WANTED;
  const box = (name, i) =>
    element("label", {}, name, element(task === "table" ? "input" : "textarea", { dir: "auto", rows: i && input === "text" ? 1 : 3 }));
  part("fields").replaceChildren(...(isChat() ? ["your message"] : fields).map(box));
  part("conversation").replaceChildren();
  part("chat-choice").hidden = !chats;
  part("labels-field").hidden = task !== "embed" || takesFiles;
  part("running").hidden = takesFiles;
  part("drop").hidden = isChat();
  part("wanted").textContent = WANTED[input] ?? "Or drop or choose a text file, or a table to have its rows answered";
  messages = [];
}

async function start() {
  models = (await (await request("v1/models")).json()).data;
  part("model").replaceChildren(...models.map(({ id, task }) => element("option", {}, `${id} (${task})`)));
  part("ask").hidden = false;
  showForm();
}

const zeroShot = () => (!part("labels-field").hidden && part("labels").value.trim() ? { labels: part("labels").value } : {});

function options() {
  const { task, labels } = model(), given = zeroShot();
  const chooses = given.labels || (["classify", "table", "image"].includes(task) && labels.length);
  const explains = given.labels || task === "classify";
  return { ...given, ...(chooses && { top: 5 }), ...(explains && { explain: true }), ...(task === "lm" && { words: true }) };
}

async function predict(input, ...shown) {
  const [answer] = (await (await request("predict", { inputs: [input], ...options() })).json()).answers;
  part("answer").replaceChildren(...shown, ...view(answer, input, model().labels));
  part("raw").querySelector("pre").textContent = JSON.stringify(answer, null, 1);
  part("raw").hidden = false;
}

async function chat(content) {
  const asked = [...messages, { role: "user", content }], reply = element("p", { className: "assistant", dir: "auto" });
  const response = await request("v1/chat/completions", { messages: asked, stream: true, temperature: 0.5 });
  part("conversation").append(element("p", { className: "user", dir: "auto" }, content), reply);
  boxes()[0].value = "";
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let unread = "", piece; (piece = (await reader.read()).value); ) {
    const events = (unread + piece).split("\n\n");
    unread = events.pop();
    for (const event of events.filter((own) => own.startsWith("data: {")))
      reply.append(JSON.parse(event.slice("data: ".length)).choices[0]?.delta.content ?? "");
  }
  messages = [...asked, { role: "assistant", content: reply.textContent }];
}

function run() {
  const { input, fields } = model(), values = boxes().map((box) => box.value);
  if (isChat()) return chat(values[0]);
  if (input === "object") return predict(Object.fromEntries(fields.map((name, i) => [name, values[i]])));
  return predict(input === "list" || values[1] ? values : values[0]);
}

const encoded = (file) =>
  new Promise((resolve, reject) =>
    Object.assign(new FileReader(), { onload: (event) => resolve(event.target.result), onerror: reject }).readAsDataURL(file));

async function answerTable(file, format) {
  const said = [...part("reading").querySelectorAll("input")].filter((box) => box.value).map((box) => [box.name, box.value]);
  const body = { file: await encoded(file), format, ...Object.fromEntries(said), ...zeroShot() };
  const response = await request("table", body).catch((error) => {
    Object.assign(part("reading"), { hidden: false, open: true });
    throw error;
  });
  const found = await response.json();
  const bytes = Uint8Array.from(atob(found.file), (letter) => letter.charCodeAt(0));
  const download = file.name.replace(/\.\w+$/, `-answers.${format}`), href = URL.createObjectURL(new Blob([bytes]));
  const link = element("a", { href, download }, `Download ${download}, with all ${found.count.toLocaleString()} rows`);
  part("answer").replaceChildren(element("p", {}, link), table(found.columns, found.rows));
}

async function open(file) {
  const { input } = model(), format = file.name.split(".").pop().toLowerCase();
  if (input in WANTED) {
    const shown = element(input === "picture" ? "img" : "audio", { src: URL.createObjectURL(file), alt: file.name, controls: true });
    return predict(await encoded(file), shown);
  }
  if (TABLES.includes(format)) return answerTable(file, format);
  try {
    boxes().at(input === "list" ? -1 : 0).value = new TextDecoder("utf-8", { fatal: true }).decode(await file.arrayBuffer());
  } catch {
    throw new Error(`${file.name} is neither text in UTF-8 nor a table (${TABLES.join(", ")})`);
  }
  return run();
}

function on(target, type, action) {
  target.addEventListener(type, (event) => {
    event.preventDefault();
    action(event);
  });
}

on(part("sign-in"), "submit", () => attempt(start));
on(part("ask"), "submit", () => attempt(run));
for (const id of ["model", "chat"]) on(part(id), "change", () => attempt(showForm));
on(part("file"), "change", ({ target }) => target.files[0] && attempt(() => open(target.files[0])).then(() => (target.value = "")));
on(document, "dragover", () => document.body.classList.add("dragging"));
on(document, "dragleave", () => document.body.classList.remove("dragging"));
on(document, "drop", ({ dataTransfer }) => {
  document.body.classList.remove("dragging");
  const [file] = dataTransfer.files;
  if (file) attempt(() => open(file));
});
part("fields").addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) part("ask").requestSubmit();
});
attempt(start);
