// One run of a published DAG, over the MCP endpoint that agents use.

const VERSION = "2026-07-28";
const META = "io.modelcontextprotocol/";

async function* messagesOf(reply) {
  if (!reply.headers.get("content-type")?.includes("event-stream")) return yield await reply.json();
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", chunk; !(chunk = await reader.read()).done; ) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    for (const line of lines) if (line.startsWith("data:") && line.slice(5).trim()) yield JSON.parse(line.slice(5));
  }
}

export class ToolRun {
  status = "running";
  steps = [];
  #started = performance.now();
  #abort = new AbortController();
  #isCancelled = false;
  #jobId;

  constructor(tool, texts, onchange) {
    Object.assign(this, { tool, texts, onchange, at: new Date().toISOString() });
  }

  async start(args) {
    try {
      this.#step("Started", `Calling ${this.tool.name}.`);
      let result = await this.#call(this.tool.name, args, this.tool.mode === "sync" ? this.#abort.signal : null);
      this.#jobId = result._meta?.["org.apache.airflow/job_id"] ?? (this.tool.mode === "async" && result.structuredContent?.job_id);
      if (this.#jobId) result = await this.#follow();
      if (result.isError) throw new Error(result.content[0].text);
      this.result = result.structuredContent;
      this.#end("success", "Result", "");
    } catch (error) {
      if (error.name === "AbortError") return this.#end("cancelled", "Cancelled", "The run stops, unless another caller waits for it.");
      this.error = error.message;
      this.#end("failed", "Failed", "");
    }
  }

  cancel() {
    this.#isCancelled = true;
    if (!this.#jobId && this.tool.mode === "sync") this.#abort.abort();
  }

  async #follow() {
    const job = { job_id: this.#jobId };
    this.#step("Submitted", `Run ${this.#jobId.split("/")[1]}.`);
    for (;;) {
      const reply = await this.#call(this.#isCancelled ? "cancel_job" : "get_job_status", job);
      if (reply.isError) return reply;
      const { status, message } = reply.structuredContent;
      if (status === "cancelled") throw new DOMException(message, "AbortError");
      if (this.steps.at(-1).detail !== message) this.#step("Polling", message);
      if (status !== "working") break;
      await new Promise((resolve) => setTimeout(resolve, 700));
    }
    this.#step("Fetching", "");
    return this.#call("get_job_result", job);
  }

  async #call(name, args, signal) {
    const _meta = { progressToken: 1, [`${META}protocolVersion`]: VERSION, [`${META}clientCapabilities`]: {} };
    const reply = await fetch("../mcp", {
      method: "POST",
      signal,
      headers: {
        accept: "application/json, text/event-stream",
        "content-type": "application/json",
        "mcp-protocol-version": VERSION,
        "mcp-method": "tools/call",
        "mcp-name": name,
        "x-mcp-console": encodeURIComponent(this.tool.dag_id),
      },
      body: JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params: { name, arguments: args, _meta } }),
    });
    if (reply.status === 413) throw new Error("The arguments are larger than the endpoint takes.");
    for await (const { result, error, detail, params } of messagesOf(reply)) {
      if (result) return result;
      if (error || detail) throw new Error(error?.message ?? detail);
      this.#step(params.progress ? "Tasks" : "Submitted", params.progress ? `${params.message} (${params.progress} of ${params.total})` : params.message);
    }
    throw new Error("The connection ended before the answer came.");
  }

  #step(name, detail) {
    this.seconds = (performance.now() - this.#started) / 1000;
    this.steps.push({ name, detail, seconds: this.seconds });
    this.onchange();
  }

  #end(status, name, detail) {
    this.status = status;
    this.#step(name, detail);
  }
}
