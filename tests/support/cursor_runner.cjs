// Serves Cursor's own hook loader and runner. Its argument is the folder of `@cursor/sdk`.
// Each line of input is an event's name and its fields, and each line of output is the hooks' merged reply.
const { spawnSync } = require("node:child_process");
const { registerHooks } = require("node:module");
const { createInterface } = require("node:readline");

require("node:net").Socket.prototype.connect = () => {
  throw new Error("the runner must call no service");
};

// The package exports neither the runner nor its bundle's `require`, so two of its files get an export as they load.
const EXPOSE = {
  "index.js": (source) => source.replace(/module\.exports=a\}\)\(\);\s*$/, "module.exports=i})();"),
  "931.js": (source) => {
    const [, loader] = source.match(/createHooksRuntime:\w+=>(\w+)\(/);
    return source.replace("createLocalExecutor:", `loadHooks:()=>${loader},$&`);
  },
};
const folder = `${process.argv[2]}/dist/cjs/`;
registerHooks({
  load(url, context, next) {
    const loaded = next(url, context);
    const expose = EXPOSE[url.split("/@cursor/sdk/dist/cjs/")[1]];
    return expose ? { ...loaded, source: expose(String(loaded.source)) } : loaded;
  },
});

async function main() {
  const bundle = require(`${folder}index.js`);
  await Promise.all([bundle.e(596), bundle.e(931)]);
  const options = { includeEnterpriseHooks: false, useCommandHookStdinTransport: process.argv[3] === "stdin" };
  const hooks = await bundle("./src/agent/local-executor.ts").loadHooks({ projectRoot: process.cwd() }, options);
  const { hookExecutor } = hooks.createSessionRuntime();
  console.log(JSON.stringify(hooks.hooksConfig.errors));
  for await (const line of createInterface({ input: process.stdin })) {
    const [name, fields] = JSON.parse(line);
    const reply =
      name === "run"
        ? spawnSync(fields.command, { shell: true, encoding: "utf8", env: { ...process.env, CURSOR_AGENT: "1" } })
        : await hookExecutor.executeHookForStep(name, fields);
    console.log(JSON.stringify(reply ?? null));
  }
}

main();
