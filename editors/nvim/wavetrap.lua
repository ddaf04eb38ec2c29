-- Adds wavetrap to nvim-dap. `dap.step_back()` and `dap.reverse_continue()` go backwards.
local dap = require("dap")

-- Neovim would take OpenCL C for Common Lisp.
vim.filetype.add({ extension = { cl = "opencl" } })

dap.adapters.wavetrap = { type = "executable", command = "wavetrap", args = { "dap" } }

local function ask(prompt, completion)
  return function()
    return vim.fn.input({ prompt = prompt, completion = completion })
  end
end

local function words()
  return vim.split(vim.fn.input("Arguments: "), "%s+", { trimempty = true })
end

local common = { type = "wavetrap", request = "launch", program = ask("File: ", "file"), args = words }
local kernel = { name = "wavetrap: one kernel", kernel = ask("Kernel: "), grid = ask("Grid: "), block = ask("Block: ") }

for _, language in ipairs({ "c", "cpp", "hip", "opencl", "fortran" }) do
  dap.configurations[language] = vim.list_extend(dap.configurations[language] or {}, {
    vim.tbl_extend("force", common, { name = "wavetrap: whole program" }),
    vim.tbl_extend("force", common, kernel),
  })
end
