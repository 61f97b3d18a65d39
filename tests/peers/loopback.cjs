// Preloaded into Node peers, which would otherwise listen on every interface.
// Giving listen() a host would make it bind later, and some peers read the port at once.
const { prototype } = require("node:net").Server;

prototype._listen2 = new Proxy(prototype._listen2, {
  apply: (bind, server, given) =>
    bind.apply(server, given[1] < 0 ? given : given.with(0, "127.0.0.1").with(2, 4)),
});
