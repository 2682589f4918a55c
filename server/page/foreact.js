// The browser client of a foreact server: an ES module with no dependencies.

const TEMPORARY = new Set(["unavailable", "busy", "draining", "not_ready"]);
const FINAL_CLOSE_CODES = new Set([1008, 1009]);
const REPLY_SECONDS = 10;
const FIRST_PAUSE = 0.05;
const LONGEST_PAUSE = 2;
const NUMBERS_A_MESSAGE = 1 << 16;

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
export function listModels({ url, key } = {}) {
  return request(url, key, "models");
}

/** One question about one window of frames, with the fields of `POST /anticipate`. */
export function anticipate({ url, key, ...fields }) {
  return request(url, key, "anticipate", JSON.stringify(fields));
}

/**
 * A live stream that resumes by itself, on any replica, and gives each prediction once.
 *
 * It takes the fields of a `start` message, and `url`, `timeout` (seconds to keep trying) and
 * `onstatus`, which hears "connected", "reconnecting" and "closed". Calls are answered in order,
 * and one that fails has taken no frames.
 */
export class Stream {
  /** The model's entry from `/models`, once connected. */
  info = null;

  #address;
  #timeout;
  #onstatus;
  #start;
  #question;
  #socket = null;
  #closed = false;
  #turn = Promise.resolve();
  #past = [];
  #frames;
  #taken = 0;

  constructor({ url, timeout = 30, onstatus = () => {}, ...fields }) {
    const { key, model, fps, record, offset = 0, stream = randomName(), ...question } = fields;
    this.#address = route(url, "stream").href.replace(/^http/, "ws");
    this.#timeout = timeout;
    this.#onstatus = onstatus;
    this.#start = { type: "start", key: key || undefined, model, fps, stream, record };
    this.#question = question;
    this.#frames = offset;
  }

  /** Send `{labels}` or `{features}`. Resolves to a prediction if they complete a step, or null. */
  send({ labels, features }) {
    const taken = performance.now();
    const frames = labels ? [...labels] : Array.from(features, (row) => Float32Array.from(row));
    return this.#inTurn(async () => {
      const reply = await this.#ask(() => this.#pack(frames));
      // Two steps more than the context, so the replay need not begin at a step's first frame.
      const keep = Math.ceil((this.info.context + 2 * this.info.step) * this.#start.fps) + 1;
      for (const frame of frames) this.#past.push(frame);
      this.#past.splice(0, this.#past.length - keep);
      this.#frames = reply.frames;
      this.#taken = taken;
      return reply.type === "prediction" ? this.#dated(reply) : null;
    });
  }

  /** Answer a question at once. It becomes the standing one, which is asked if none is given. */
  query(question = {}) {
    return this.#inTurn(async () => {
      const reply = await this.#ask(() => JSON.stringify({ type: "query", ...question }));
      if (question.horizon !== undefined) this.#question = question;
      return this.#dated(reply);
    });
  }

  /** Tell the server what really happened: `[{action, start, end}]`, in stream time. */
  async truth(segments) {
    await this.#inTurn(() => this.#ask(() => JSON.stringify({ type: "truth", segments })));
  }

  /** End the activity and begin a new one. */
  reset() {
    return this.#inTurn(async () => {
      await this.#ask(() => JSON.stringify({ type: "reset" }));
      this.#past = [];
      this.#frames = 0;
    });
  }

  close() {
    this.#closed = true;
    this.#drop();
  }

  #inTurn(work) {
    const result = this.#turn.then(work);
    this.#turn = result.catch(() => {});
    return result;
  }

  async #ask(message) {
    const deadline = performance.now() + this.#timeout * 1000;
    for (let pause = FIRST_PAUSE; ; pause = Math.min(pause * 2, LONGEST_PAUSE)) {
      if (this.#closed) throw new ForeactError({ code: "closed", message: "the stream is closed" });
      try {
        if (this.#socket?.readyState !== WebSocket.OPEN) await this.#resume();
        return await this.#exchange(message());
      } catch (error) {
        if (!error.temporary) throw error;
        this.#drop();
        if (performance.now() > deadline) throw error;
      }
      if (!this.#closed) this.#onstatus("reconnecting");
      // At random, so that the streams of a lost replica do not all return at once.
      await new Promise((wake) => setTimeout(wake, pause * (500 + 500 * Math.random())));
    }
  }

  async #resume() {
    const socket = (this.#socket = new WebSocket(this.#address));
    try {
      await next(socket, "open");
      const place = { offset: this.#frames - this.#past.length, answer_from: this.#frames };
      this.info = await this.#exchange(JSON.stringify({ ...this.#question, ...this.#start, ...place }));
      this.#start.model = this.info.name;
      const most = Math.ceil(NUMBERS_A_MESSAGE / this.info.feature_dim);
      for (let begin = 0, end = 0; begin < this.#past.length; begin = end) {
        // One message holds labels or features, never both.
        const kind = typeof this.#past[begin];
        while (end - begin < most && typeof this.#past[end] === kind) end += 1;
        await this.#exchange(this.#pack(this.#past.slice(begin, end)));
      }
    } catch (error) {
      this.#drop();
      throw error;
    }
    socket.addEventListener("close", () => this.#socket === socket && this.#onstatus("closed"));
    this.#onstatus("connected");
  }

  async #exchange(message) {
    if (this.#socket?.readyState !== WebSocket.OPEN) throw lost();
    const arrival = next(this.#socket, "message");
    this.#socket.send(message);
    const reply = JSON.parse((await arrival).data);
    if (reply.error) throw new ForeactError(reply.error);
    return reply;
  }

  #pack(frames) {
    if (!(frames[0] instanceof Float32Array)) return JSON.stringify({ type: "frames", labels: frames });
    const width = this.info.feature_dim;
    const numbers = new Float32Array(frames.length * width);
    frames.forEach((frame, row) => {
      if (frame.length !== width) {
        const message = `expected frames of ${width} numbers, got ${frame.length}`;
        throw new ForeactError({ code: "invalid_input", message });
      }
      numbers.set(frame, row * width);
    });
    return numbers;
  }

  /** `age` is the seconds since its newest frame was sent. Take them off any countdown. */
  #dated(prediction) {
    const taken = this.#taken;
    return Object.defineProperty(prediction, "age", { get: () => (performance.now() - taken) / 1000 });
  }

  #drop() {
    this.#socket?.close();
    this.#socket = null;
  }
}

/** The socket's next event of this type, unless it closes or falls silent first. */
function next(socket, type) {
  const done = new AbortController();
  let timer;
  return new Promise((resolve, reject) => {
    const closed = ({ code, reason }) => {
      const message = `the server closed the stream: ${reason || code}`;
      reject(FINAL_CLOSE_CODES.has(code) ? new ForeactError({ code: "refused", message }) : lost());
    };
    timer = setTimeout(() => reject(lost()), REPLY_SECONDS * 1000);
    socket.addEventListener(type, resolve, { signal: done.signal });
    socket.addEventListener("close", closed, { signal: done.signal });
  }).finally(() => {
    clearTimeout(timer);
    done.abort();
  });
}

async function request(url, key, path, body) {
  const headers = new Headers(body ? { "Content-Type": "application/json" } : {});
  if (key) headers.set("Authorization", `Bearer ${key}`);
  const options = { method: body ? "POST" : "GET", headers, body };
  let fields;
  try {
    const signal = AbortSignal.timeout(REPLY_SECONDS * 1000);
    fields = await (await fetch(route(url, path), { ...options, signal })).json();
  } catch {
    throw lost();
  }
  if (fields.error) throw new ForeactError(fields.error);
  return fields;
}

/** By default the server is the one that served this module, from `/static/`. */
function route(url, path) {
  return new URL(path, url ? String(url).replace(/\/?$/, "/") : new URL("..", import.meta.url));
}

function lost() {
  return new ForeactError({ code: "unavailable", message: "the server does not answer" });
}

function randomName() {
  // `crypto.randomUUID` is missing from pages served over plain HTTP.
  return crypto.getRandomValues(new BigUint64Array(2)).reduce((name, n) => name + n.toString(16), "");
}
