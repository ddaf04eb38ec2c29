// Drives `wavetrap dap` with Microsoft's client. Arguments: a scenario, wavetrap, what to debug, and its source.
const assert = require("assert");
const { DebugClient } = require("@vscode/debugadapter-testsupport");
const [scenario, wavetrap, program, path] = process.argv.slice(2);

const client = new DebugClient(wavetrap, "dap", "wavetrap");
let [threadId, output] = [undefined, ""];
client.on("stopped", (event) => (threadId = event.body.threadId));
client.on("output", (event) => (output += event.body.output));

const top = async () => (await client.stackTraceRequest({ threadId })).body.stackFrames[0];
const scopes = async () => (await client.scopesRequest({ frameId: (await top()).id })).body.scopes;
const children = async ({ variablesReference }) => (await client.variablesRequest({ variablesReference })).body.variables;
const child = async (parent, name) => (await children(parent)).find((it) => it.name == name);
const local = async (name) => child((await scopes())[0], name);
const until = async (event, request) => (await Promise.all([client.waitForEvent(event), request]))[0].body;
const start = (configuration) => Promise.all([client.configurationSequence(), client.launch(configuration)]);
const printed = async (text) => {
  while (!output.includes(text)) await client.waitForEvent("output");
};

const scenarios = {
  async kernel() {
    await client.hitBreakpoint({ program, kernel: "steps", grid: 1, block: 128, args: ["i32[128]", "5"] }, { path, line: 10 });
    assert((await client.threadsRequest()).body.threads.some((it) => it.id == threadId));
    assert.equal((await local("n")).value, "5");
    assert.equal((await child(await local("s"), "b")).value, "{1.5, 2, 3}");
    assert(await child((await scopes())[2], "exec"));
    const { memoryReference } = await local("n");
    assert.equal((await client.send("readMemory", { memoryReference, count: 4 })).body.data, "BQAAAA==");
    const code = { memoryReference: (await top()).instructionPointerReference, instructionCount: 3 };
    assert.equal((await client.send("disassemble", code)).body.instructions[0].line, 10);
    await Promise.all([client.stepBackRequest({ threadId }), client.assertStoppedLocation("step", { line: 9 })]);
    const breakpoints = [{ line: 17, condition: "i == 3", logMessage: "100% of {s.a}" }];
    await client.setBreakpointsRequest({ source: { path }, breakpoints });
    await until("terminated", client.continueRequest({ threadId }));
    assert(output.includes("100% of 6\n"), output);
  },

  async optimised() {
    await client.hitBreakpoint({ program, kernel: "barriers", grid: 1, block: 128, args: ["u32[1024]", "3"] }, { path, line: 8 });
    assert(!(await local("out")) && (await local("out@entry")).value.startsWith("0x"));
    const evaluate = async (expression) => (await client.evaluateRequest({ expression, frameId: (await top()).id })).body.result;
    assert.equal(await evaluate("out[1023]"), "0 <from out@entry>");
    assert.equal(await evaluate("tile[127]"), "127");
  },

  async program() {
    await client.hitBreakpoint({ program }, { path, line: 35 });
    assert.equal((await child(await local("vec"), "id")).value, "1");
    const { variablesReference } = await local("tile");
    const { dataId } = (await client.dataBreakpointInfoRequest({ variablesReference, name: "[2]" })).body;
    await client.setBreakpointsRequest({ source: { path }, breakpoints: [] });
    await client.setDataBreakpointsRequest({ breakpoints: [{ dataId }] });
    assert.equal((await until("stopped", client.reverseContinueRequest({ threadId }))).reason, "data breakpoint");
    assert.deepEqual([(await top()).line, (await local("i")).value], [33, "2"]);
    const answer = await client.evaluateRequest({ expression: "info dispatches", context: "repl" });
    assert(answer.body.result.includes("fill<float>"));
    await client.setDataBreakpointsRequest({ breakpoints: [] });
    assert.equal((await until("exited", client.continueRequest({ threadId }))).exitCode, 0);
    assert(output.includes("last 352.5") && output.includes("2 dispatches run"), output);
  },

  async pause() {
    await start({ program, args: ["spin"] });
    await printed("spinning");
    // An editor asks for the threads before it can pause one.
    const { threads } = (await client.threadsRequest()).body;
    assert.equal((await until("stopped", client.pauseRequest({ threadId: threads[0].id }))).reason, "pause");
    assert(await top());
    await client.continueRequest({ threadId });
    const answer = await client.setBreakpointsRequest({ source: { path }, breakpoints: [{ line: 19 }] });
    assert(answer.body.breakpoints[0].verified);
    await until("terminated", client.terminateRequest({}));
    assert.throws(() => process.kill(Number(output.match(/process (\d+)/)[1]), 0));
  },

  async snapshot() {
    await until("stopped", start({ snapshot: program }));
    assert.deepEqual([(await top()).name, (await local("x")).value], ["twice", "1"]);
    assert.equal((await child(await child((await scopes())[1], "lane 7"), "x")).value, "7");
    await until("stopped", client.nextRequest({ threadId }));
    assert(output.includes("read-only"), output);
  },
};

async function main() {
  client.defaultTimeout = 60000;
  await client.start();
  await scenarios[scenario]();
  await client.stop();
  console.log("passed");
}

setTimeout(() => assert.fail(`no end after\n${output}`), 120000).unref();
main().catch((error) => {
  console.error(error);
  process.exit(1);
});
