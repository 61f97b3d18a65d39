// One run of a published DAG, over the MCP endpoint that agents use. It is a job, so it outlives the page.

import { parseJson } from "./dom.js";

const VERSION = "2026-07-28";
const META = "io.modelcontextprotocol/";
const STOPPED = "Airflow has marked the run as failed. A task that was running works on until its next heartbeat, which takes some seconds.";

class NoAnswer extends Error {}
class LoggedOut extends Error {}

async function answerIn(reply) {
  const text = await reply.text();
  return parseJson(reply.headers.get("content-type")?.includes("event-stream") ? text.match(/^data:.+/gm).at(-1).slice(5) : text);
}

export class ToolRun {
  status = "running";
  steps = [];
  #started = performance.now();

  constructor(tool, texts, onchange) {
    Object.assign(this, { tool, texts, onchange, at: new Date().toISOString() });
  }

  get isOver() {
    return !["running", "cancelling"].includes(this.status);
  }

  async start(args) {
    this.#step("Started", `Calling ${this.tool.name}.`);
    try {
      const { job_id, message } = await this.#call(this.tool.name, args);
      await this.follow(job_id, message);
    } catch (error) {
      const isUnknown = error instanceof NoAnswer;
      this.error = isUnknown ? "No answer came, so a run may have started. Look at the DAG's runs before you run it again." : error.message;
      this.#end(isUnknown ? "unknown" : "failed", isUnknown ? "No answer" : "Failed");
    }
  }

  cancel() {
    this.status = "cancelling";
    this.#step("Cancelling", "");
  }

  async follow(job_id, beginning) {
    this.jobId = job_id;
    this.#step("Submitted", beginning);
    for (; !this.isOver; await new Promise((resolve) => setTimeout(resolve, 700))) {
      const asked = this.status === "cancelling" ? "cancel_job" : "get_job_status";
      try {
        await this.#poll(asked, { job_id });
      } catch (error) {
        if (error instanceof NoAnswer) this.#step("No answer", "Airflow is out of reach. The run goes on, and this page keeps asking.");
        else if (error instanceof LoggedOut) this.#end("unknown", "No answer", error.message);
        else if (asked === "cancel_job") (this.status = "running"), this.#step("Not stopped", error.message);
        else (this.error = error.message), this.#end("failed", "Failed");
      }
    }
  }

  async #poll(asked, job) {
    const { status, message } = await this.#call(asked, job);
    if (status === "working") return this.#step("Polling", message);
    if (status === "cancelled") return message.includes("another caller") ? this.#end("withdrawn", "Withdrawn", message) : this.#end("told to stop", "Told to stop", STOPPED);
    this.#step("Fetching", "");
    this.result = await this.#call("get_job_result", job);
    this.#end("success", "Result");
  }

  async #call(name, args) {
    const _meta = { [`${META}protocolVersion`]: VERSION, [`${META}clientCapabilities`]: {} };
    const noAnswer = () => Promise.reject(new NoAnswer());
    const reply = await fetch("../mcp", {
      method: "POST",
      headers: {
        accept: "application/json, text/event-stream",
        "content-type": "application/json",
        "mcp-protocol-version": VERSION,
        "mcp-method": "tools/call",
        "mcp-name": name,
        "x-mcp-console": encodeURIComponent(this.tool.dag_id),
      },
      body: JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params: { name, arguments: args, _meta } }),
    }).catch(noAnswer);
    if (reply.status === 401) throw new LoggedOut("Your login has expired. Reload the page.");
    if (reply.status === 413) throw new Error("The arguments are larger than the endpoint takes.");
    const { result, error, detail } = await (reply.status >= 500 ? noAnswer() : answerIn(reply).catch(noAnswer));
    if (!result || result.isError) throw new Error(result?.content[0].text ?? error?.message ?? detail);
    return result.structuredContent;
  }

  #step(name, detail) {
    this.seconds = (performance.now() - this.#started) / 1000;
    const last = this.steps.at(-1);
    if (last?.name === name && last.detail === detail) return;
    this.steps.push({ name, detail, seconds: this.seconds });
    this.onchange();
  }

  #end(status, name, detail = "") {
    this.status = status;
    this.#step(name, detail);
  }
}
