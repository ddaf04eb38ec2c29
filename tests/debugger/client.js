// Drives `wavetrap dap` with Microsoft's client. Arguments: wavetrap, the code object, its source.
const assert = require("assert");
const { DebugClient } = require("@vscode/debugadapter-testsupport");
const [wavetrap, program, path] = process.argv.slice(2);

async function main(client) {
  client.defaultTimeout = 60000;
  await client.start();
  await client.hitBreakpoint({ program, kernel: "steps", grid: 1, block: 128, args: ["i32[128]", "5"] }, { path, line: 10 });
  const threadId = (await client.threadsRequest()).body.threads[0].id;
  const top = async () => (await client.stackTraceRequest({ threadId })).body.stackFrames[0];
  const children = async (variablesReference) => (await client.variablesRequest({ variablesReference })).body.variables;
  const scopes = (await client.scopesRequest({ frameId: (await top()).id })).body.scopes;
  const locals = await children(scopes[0].variablesReference);
  assert.equal(locals.find((it) => it.name == "n").value, "5");
  assert.equal((await children(locals.find((it) => it.name == "s").variablesReference))[1].value, "{1.5, 2, 3}");
  assert((await children(scopes[2].variablesReference)).some((it) => it.name == "exec"));
  const memoryReference = locals.find((it) => it.name == "n").memoryReference;
  assert.equal((await client.send("readMemory", { memoryReference, count: 4 })).body.data, "BQAAAA==");
  const code = { memoryReference: (await top()).instructionPointerReference, instructionCount: 3 };
  assert.equal((await client.send("disassemble", code)).body.instructions[0].line, 10);
  await Promise.all([client.stepBackRequest({ threadId }), client.assertStoppedLocation("step", { line: 9 })]);
  await client.setBreakpointsRequest({ source: { path }, breakpoints: [] });
  await Promise.all([client.continueRequest({ threadId }), client.waitForEvent("terminated")]);
  await client.stop();
  console.log("stepped back");
}

main(new DebugClient(wavetrap, "dap", "wavetrap")).catch((error) => {
  console.error(error);
  process.exit(1);
});
