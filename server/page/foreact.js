// The browser client of a foreact server: an ES module with no dependencies.

const TEMPORARY = new Set(["unavailable", "busy", "draining", "not_ready"]);
const FINAL_CLOSE_CODES = new Set([1008, 1009]);
const REPLY_SECONDS = 10;
const UPLOAD_SECONDS = 600;
const SILENT_SECONDS = 45;
const FIRST_PAUSE = 0.05;
const LONGEST_PAUSE = 2;
const NUMBERS_A_MESSAGE = 1 << 16;
const BYTES_A_MESSAGE = 8 << 20;
const MESSAGES_AHEAD = 32;

export class ForeactError extends Error {
  constructor({ code, message }) {
    super(message);
    this.name = "ForeactError";
    this.code = code;
  }

  /** Whether trying again may help. */
  get temporary() {
    return TEMPORARY.has(this.code);
  }
}

/** The body of `GET /models`: `{models, default}`. */
export function listModels(server = {}) {
  return request(server, "models");
}

/** The body of `GET /streams`: `{streams}`. */
export function listStreams(server = {}) {
  return request(server, "streams");
}

/** One question about one window of frames, with the fields of `POST /anticipate`. */
export function anticipate({ url, key, ...fields }) {
  return request({ url, key }, "anticipate", new Blob([JSON.stringify(fields)], { type: "application/json" }));
}

/** A `File` as the steps of a model, read by the server as `foreact predict` reads it. */
export function readSteps({ url, key, file, ...fields }) {
  const given = Object.entries({ name: file.name, ...fields }).filter(([, value]) => value !== undefined);
  return request({ url, key }, `steps?${new URLSearchParams(given)}`, file, UPLOAD_SECONDS);
}

/** The action names that a model takes as input, in the order of a row of scores. */
export function vocabularyOf({ input, actions, parallel, feature_dim }) {
  return input === "labels" ? [...actions.slice(0, feature_dim - parallel.length), ...parallel] : [];
}

/**
 * The predictions of someone else's stream, until `signal` aborts. It waits for a stream that is
 * not open, and reconnects with no alert lost. `onpast` hears what came before, and `onstatus` hears
 * "connected", "waiting" and "reconnecting".
 */
export async function* follow({ url, key, stream, signal, onpast = () => {}, onstatus = () => {} }) {
  const path = `streams/${encodeURIComponent(stream)}/events?past=true`;
  for (let attempt = 0, after = ""; !signal?.aborted; await pause(attempt++)) {
    try {
      for await (const { id, event, data } of events({ url, key }, path + after, signal)) {
        if (id) after = `&after=${id}`;
        if (!event && !data) continue;
        onstatus(event === "open" || event === "closed" ? "waiting" : "connected");
        if (event !== "open") attempt = 0;
        if (event === "past") onpast(data);
        else if (!event) yield data;
      }
    } catch (error) {
      if (!error.temporary) throw error;
    }
    if (!signal?.aborted) onstatus("reconnecting");
  }
}

/**
 * A live stream that resumes by itself, on any replica, and gives each prediction and alert once.
 *
 * It takes the fields of a `start` message, and `url`, `timeout` (seconds to keep trying) and
 * `onstatus`, which hears "connected", "reconnecting" and "closed". A call need not wait for the
 * one before. Calls are answered in order, and one that fails has taken no frames.
 */
export class Stream {
  /** The model's entry from `/models`, once connected. */
  info = null;

  #address;
  #timeout;
  #onstatus;
  #start;
  #connection = null;
  #resumed = false;
  #closed = false;
  #warned = false;
  #calls = [];

  // What a resume needs, as of the last reply.
  #question;
  #raised;
  #past = [];
  #frames;
  #taken = 0;
  /** The lengths that `vocabulary` has had. A row of scores may be as wide as any of them. */
  #widths = new Set();

  constructor({ url, timeout = 30, onstatus = () => {}, ...fields }) {
    const { key, model, fps, record, pooled, stream, vocabulary, offset = 0, activity = randomName(), raised, ...question } = fields;
    this.#address = route(url, "stream").href.replace(/^http/, "ws");
    this.#timeout = timeout;
    this.#onstatus = onstatus;
    this.#start = { type: "start", key: key || undefined, model, fps, stream, activity, record, pooled, vocabulary };
    this.#widths.add(vocabulary?.length);
    this.#question = structuredClone(question);
    this.#raised = new Set(raised);
    this.#frames = offset;
  }

  /** For a label model, the names of a row of scores. Those that a new version brings are added at the end. */
  get vocabulary() {
    return this.#start.vocabulary;
  }

  /** Send `{labels}` or `{features}`. Resolves to a prediction if they complete a step, or null. */
  send({ labels, features }) {
    const taken = performance.now();
    const frames = labels ? structuredClone([...labels]) : Array.from(features, (row) => Float32Array.from(row));
    return this.#call(
      () => this.#pack(frames),
      (reply) => {
        // Two steps more than the context, so the replay need not begin at a step's first frame.
        const keep = Math.ceil((this.info.context + 2 * this.info.step) * this.#start.fps) + 1;
        for (const frame of frames) this.#past.push(frame);
        this.#past.splice(0, this.#past.length - keep);
        this.#frames = reply.frames;
        this.#taken = taken;
        return reply.type === "prediction" ? this.#note(reply) : null;
      },
    );
  }

  /** Answer a question at once. It becomes the standing one, which is asked if none is given. */
  query(fields = {}) {
    const message = JSON.stringify({ type: "query", ...fields });
    const { type, partial, raised, ...question } = JSON.parse(message);
    return this.#call(
      () => message,
      (reply) => {
        if (Object.keys(question).length) {
          const watched = new Set(question.watch?.map(({ name }) => name));
          this.#question = question;
          this.#raised = new Set([...(raised ?? this.#raised)].filter((name) => watched.has(name)));
        }
        return this.#note(reply);
      },
    );
  }

  /** Tell the server what really happened: `[{action, start, end}]`, in stream time. */
  truth(segments) {
    const message = JSON.stringify({ type: "truth", segments });
    return this.#call(() => message, () => {});
  }

  /** End the activity and begin a new one. */
  reset() {
    const activity = randomName();
    return this.#call(
      () => JSON.stringify({ type: "reset", activity }),
      () => {
        this.#start.activity = activity;
        this.#past = [];
        this.#frames = 0;
        this.#raised.clear();
      },
    );
  }

  close() {
    this.#closed = true;
    this.#drop();
  }

  /** `message` is made once the model is known, and `accept` turns its reply into the result. */
  #call(message, accept) {
    return new Promise((resolve, reject) => {
      if (this.#calls.push({ message, accept, resolve, reject }) === 1) this.#answerCalls();
      else this.#sendAhead();
    });
  }

  async #answerCalls() {
    for (; this.#calls.length; this.#calls.shift()) {
      const { accept, resolve, reject } = this.#calls[0];
      await this.#oldestReply().then(accept).then(resolve, reject);
    }
  }

  async #oldestReply() {
    const deadline = performance.now() + this.#timeout * 1000;
    for (let attempt = 0; ; await pause(attempt++)) {
      if (this.#closed) throw new ForeactError({ code: "closed", message: "the stream is closed" });
      try {
        if (!this.#calls[0].reply && !(this.#resumed && this.#connection.open)) await this.#resume();
        this.#sendAhead();
        const reply = await this.#calls[0].reply;
        if (reply.recorded === false && !this.#warned) console.warn("foreact: the server could not record this stream whole");
        this.#warned ||= reply.recorded === false;
        return reply;
      } catch (error) {
        if (error.temporary || error.code === "refused" || !this.#resumed) this.#drop();
        if (!error.temporary || performance.now() > deadline) throw error;
      }
      if (!this.#closed) this.#onstatus("reconnecting");
    }
  }

  #sendAhead() {
    for (const call of this.#resumed ? this.#calls.slice(0, MESSAGES_AHEAD) : []) {
      call.reply ??= new Promise((resolve) => resolve(this.#connection.exchange(call.message())));
      call.reply.catch(() => {}); // A failure is handled when its call is the oldest.
    }
  }

  async #resume() {
    this.#drop();
    const connection = (this.#connection = new Connection(this.#address, () => this.#resumed && this.#onstatus("closed")));
    await connection.opened;
    const place = { offset: this.#frames - this.#past.length, answer_from: this.#frames };
    const raised = this.#raised.size ? [...this.#raised] : undefined;
    this.info = await connection.exchange(JSON.stringify({ ...this.#question, ...this.#start, ...place, raised }));
    this.#start.model = this.info.name;
    if (this.#learnNames()) return this.#resume();
    const most = Math.ceil(NUMBERS_A_MESSAGE / this.#width);
    const numbers = (at) => this.#past[at] instanceof Float32Array;
    for (let begin = 0, end = 0; begin < this.#past.length; begin = end) {
      // One message holds labels or features, never both.
      while (end < Math.min(begin + most, this.#past.length) && numbers(end) === numbers(begin)) end += 1;
      await connection.exchange(this.#pack(this.#past.slice(begin, end)));
    }
    if (!connection.open) throw lost();
    this.#resumed = true;
    this.#onstatus("connected");
  }

  /** Whether the connection was started with too few names for this version. */
  #learnNames() {
    const before = this.vocabulary;
    const names = [...new Set([...(before ?? []), ...vocabularyOf(this.info)])];
    if (names.length) this.#start.vocabulary = names;
    this.#widths.add(this.#width);
    return names.length > before?.length;
  }

  get #width() {
    return this.vocabulary?.length ?? this.info.feature_dim * (this.#start.pooled ? this.info.statistics.length : 1);
  }

  #pack(frames) {
    if (!(frames[0] instanceof Float32Array)) return JSON.stringify({ type: "frames", labels: frames });
    const width = this.#width;
    const numbers = new Float32Array(frames.length * width);
    frames.forEach((frame, row) => {
      if (!this.#widths.has(frame.length)) {
        const message = `expected frames of ${width} numbers, got ${frame.length}`;
        throw new ForeactError({ code: "invalid_input", message });
      }
      numbers.set(frame, row * width);
    });
    return numbers;
  }

  /** `age` is the seconds since its newest frame was sent. Take them off any countdown. */
  #note(prediction) {
    for (const { name, state } of prediction.alerts ?? []) this.#raised[state === "raised" ? "add" : "delete"](name);
    const taken = this.#taken;
    return Object.defineProperty(prediction, "age", { get: () => (performance.now() - taken) / 1000 });
  }

  #drop() {
    this.#connection?.close();
    this.#resumed = false;
    for (const call of this.#calls) call.reply = null;
  }
}

/** One socket, on which every message gets one reply, in order. */
class Connection {
  #socket;
  #waiting = [];
  #timer;

  constructor(address, onlost) {
    this.#socket = new WebSocket(address);
    this.opened = this.#expect();
    this.#socket.onopen = () => this.#settle({});
    this.#socket.onmessage = ({ data }) => this.#settle(JSON.parse(data));
    this.#socket.onclose = ({ code, reason }) => {
      const message = `the server closed the stream: ${reason || code}`;
      this.close(FINAL_CLOSE_CODES.has(code) ? new ForeactError({ code: "refused", message }) : lost());
      onlost();
    };
  }

  get open() {
    return this.#socket.readyState === WebSocket.OPEN;
  }

  async exchange(message) {
    // The server would close the socket, and so fail the messages that were sent before this one.
    if ((message.byteLength ?? new Blob([message]).size) > BYTES_A_MESSAGE) {
      throw new ForeactError({ code: "too_large", message: "expected at most 8 MiB in one call" });
    }
    if (!this.open) throw lost();
    this.#socket.send(message);
    return this.#expect();
  }

  close(error = lost()) {
    clearTimeout(this.#timer);
    this.#socket.onclose = null;
    this.#socket.close();
    for (const { reject } of this.#waiting.splice(0)) reject(error);
  }

  #expect() {
    return new Promise((resolve, reject) => {
      if (this.#waiting.push({ resolve, reject }) === 1) this.#setDeadline();
    });
  }

  #settle(reply) {
    const { resolve, reject } = this.#waiting.shift();
    this.#setDeadline();
    if (reply.error) reject(new ForeactError(reply.error));
    else resolve(reply);
  }

  #setDeadline() {
    clearTimeout(this.#timer);
    if (this.#waiting.length) this.#timer = setTimeout(() => this.close(), REPLY_SECONDS * 1000);
  }
}

function request(server, path, body, seconds = REPLY_SECONDS) {
  const signal = AbortSignal.timeout(seconds * 1000);
  return fetched(server, path, { method: body ? "POST" : "GET", body, signal }).then(json);
}

/** Server-sent events, after one called "open". `EventSource` cannot send a key. */
async function* events(server, path, signal) {
  const done = new AbortController();
  let timer = setTimeout(() => done.abort(), REPLY_SECONDS * 1000);
  try {
    const response = await fetched(server, path, { signal: AbortSignal.any([done.signal, signal ?? done.signal]) });
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    yield { event: "open" };
    for (let rest = ""; ; ) {
      clearTimeout(timer);
      timer = setTimeout(() => done.abort(), SILENT_SECONDS * 1000);
      const { value } = await reader.read().catch(throwLost);
      if (value === undefined) return;
      const blocks = (rest + value).split("\n\n");
      rest = blocks.pop();
      for (const block of blocks) {
        const { id, event, data } = Object.fromEntries(block.split("\n").map((line) => line.split(/: ?(.*)/s)));
        yield { id, event, data: data && JSON.parse(data) };
      }
    }
  } finally {
    clearTimeout(timer);
    done.abort();
  }
}

async function fetched({ url, key }, path, options) {
  const headers = key ? { Authorization: `Bearer ${key}` } : {};
  const response = await fetch(route(url, path), { ...options, headers }).catch(throwLost);
  if (response.ok) return response;
  const { error } = await json(response);
  throw error ? new ForeactError(error) : lost();
}

function json(response) {
  return response.json().catch(throwLost);
}

/** By default the server is the one that served this module, from `/static/`. */
function route(url, path) {
  return new URL(path, url ? String(url).replace(/\/?$/, "/") : new URL("..", import.meta.url));
}

/** Longer each time, and at random, so that the streams of a lost replica do not all return at once. */
function pause(attempt) {
  const seconds = Math.min(FIRST_PAUSE * 2 ** attempt, LONGEST_PAUSE);
  return new Promise((wake) => setTimeout(wake, seconds * (500 + 500 * Math.random())));
}

function lost() {
  return new ForeactError({ code: "unavailable", message: "the server does not answer" });
}

function throwLost() {
  throw lost();
}

function randomName() {
  // `crypto.randomUUID` is missing from pages served over plain HTTP.
  return crypto.getRandomValues(new BigUint64Array(2)).reduce((name, n) => name + n.toString(16), "");
}
