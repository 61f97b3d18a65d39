// Preloaded into Node peers, which would otherwise listen on every interface.
const { Server } = require("node:net");

const listen = Server.prototype.listen;
Server.prototype.listen = function (where, ...rest) {
  const port = typeof where === "object" && where !== null ? where.port : where;
  const callbacks = [where, ...rest].filter((argument) => typeof argument === "function");
  return listen.call(this, { port: Number(port) || 0, host: "127.0.0.1" }, ...callbacks);
};
