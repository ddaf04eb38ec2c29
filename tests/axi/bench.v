// Bare wires for three ports, which cocotbext-axi drives from both ends, and a slave that loses responses.
`timescale 1ns / 1ps

module bench #(parameter WIDTH = 32) (
    input clk, rst,

    input [3:0] axi_awid, axi_bid, axi_arid, axi_rid, axi_awcache, axi_arcache,
    input [31:0] axi_awaddr, axi_araddr,
    input [7:0] axi_awlen, axi_arlen,
    input [2:0] axi_awsize, axi_arsize, axi_awprot, axi_arprot,
    input [1:0] axi_awburst, axi_arburst, axi_bresp, axi_rresp,
    input [WIDTH-1:0] axi_wdata, axi_rdata,
    input [WIDTH/8-1:0] axi_wstrb,
    input axi_awlock, axi_awvalid, axi_awready, axi_wlast, axi_wvalid, axi_wready, axi_bvalid, axi_bready,
    input axi_arlock, axi_arvalid, axi_arready, axi_rlast, axi_rvalid, axi_rready,

    input [31:0] lite_awaddr, lite_araddr, lite_wdata, lite_rdata,
    input [3:0] lite_wstrb,
    input [1:0] lite_bresp, lite_rresp,
    input lite_awvalid, lite_awready, lite_wvalid, lite_wready, lite_bvalid, lite_bready,
    input lite_arvalid, lite_arready, lite_rvalid, lite_rready,

    input [WIDTH-1:0] axis_tdata,
    input [WIDTH/8-1:0] axis_tkeep,
    input [3:0] axis_tid,
    input axis_tvalid, axis_tready, axis_tlast
);
    initial $dumpvars(0, bench);
endmodule

// It has room for one response of each kind, yet takes a new request while that response is stalled.
module lossy (
    input clk, rst,
    input [31:0] lite_awaddr, lite_araddr, lite_wdata,
    input [3:0] lite_wstrb,
    input lite_awvalid, lite_wvalid, lite_bready, lite_arvalid, lite_rready,
    output lite_awready, lite_wready, lite_arready,
    output reg lite_bvalid, lite_rvalid,
    output [1:0] lite_bresp, lite_rresp,
    output [31:0] lite_rdata
);
    assign lite_awready = lite_awvalid && lite_wvalid;
    assign lite_wready = lite_awready;
    assign lite_arready = 1;
    assign {lite_bresp, lite_rresp, lite_rdata} = 0;

    always @(posedge clk) begin
        lite_bvalid <= !rst && (lite_awready || lite_bvalid && !lite_bready);
        lite_rvalid <= !rst && (lite_arvalid || lite_rvalid && !lite_rready);
    end

    initial $dumpvars(0, lossy);
endmodule
