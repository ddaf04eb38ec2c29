// Tells VS Code how to start the adapter. Everything else is in `wavetrap dap`.
const vscode = require("vscode");

exports.activate = (context) => {
  const createDebugAdapterDescriptor = () =>
    new vscode.DebugAdapterExecutable(vscode.workspace.getConfiguration("wavetrap").get("path"), ["dap"]);
  context.subscriptions.push(vscode.debug.registerDebugAdapterDescriptorFactory("wavetrap", { createDebugAdapterDescriptor }));
};
