// Fills XRT's structs by the names of their members and writes them to the current folder, so that the compiler and
// XRT's headers fix every offset. Prints what XRT's decoders call each status bit. All values are synthetic.

#include <cstdio>
#include <cstring>
#include <string>

#include <xrt/xclbin.h>
#include <xrt/xcl_axi_checker_codes.h>

template <class T> void save(const char *name, const T &value) {
    FILE *file = fopen(name, "wb");
    fwrite(&value, sizeof value, 1, file);
    fclose(file);
}

template <class T> T with_slots(unsigned slots) {
    T results = {};
    results.NumSlots = slots;
    strcpy(results.DevUserName, "synthetic");
    return results;
}

void counters() {
    auto aim = with_slots<xclDebugCountersResults>(XAIM_MAX_NUMBER_SLOTS);
    int at = aim.NumSlots - 1;
    aim.WriteBytes[at] = 1, aim.WriteTranx[at] = 2, aim.ReadBytes[at] = 3, aim.ReadTranx[at] = 4;
    aim.OutStandCnts[at] = 5, aim.LastWriteAddr[at] = 6, aim.LastWriteData[at] = 7;
    aim.LastReadAddr[at] = 8, aim.LastReadData[at] = 9;
    save("aim", aim);

    auto stream = with_slots<xclStreamingDebugCountersResults>(XASM_MAX_NUMBER_SLOTS);
    at = stream.NumSlots - 1;
    stream.StrNumTranx[at] = 1, stream.StrDataBytes[at] = 2, stream.StrBusyCycles[at] = 3;
    stream.StrStallCycles[at] = 4, stream.StrStarveCycles[at] = 5;
    save("asm", stream);

    auto am = with_slots<xclAccelMonitorCounterResults>(XAM_MAX_NUMBER_SLOTS);
    at = am.NumSlots - 1;
    am.CuExecCount[at] = 1, am.CuStartCount[at] = 2, am.CuExecCycles[at] = 3, am.CuBusyCycles[at] = 4;
    am.CuStallExtCycles[at] = 5, am.CuStallStrCycles[at] = 6, am.CuStallIntCycles[at] = 7;
    am.CuMinExecCycles[at] = 8, am.CuMaxExecCycles[at] = 9, am.CuMaxParallelIter[at] = 10;
    save("am", am);

    xclAccelDeadlockDetectorResults deadlock = {};
    deadlock.Num = 1, deadlock.DeadlockStatus = 4;
    save("deadlock", deadlock);
}

void print_name(const std::string &decoded) { puts(decoded.substr(0, decoded.find(':')).c_str()); }

// One dump for each bit, set in the last slot.
void checkers() {
    for (int bit = 0; bit < 101; bit++) {
        auto lapc = with_slots<xclDebugCheckersResults>(XLAPC_MAX_NUMBER_SLOTS);
        int at = lapc.NumSlots - 1;
        lapc.OverallStatus[at] = 1;
        lapc.CumulativeStatus[at][bit / 32] = lapc.SnapshotStatus[at][bit / 32] = 1u << bit % 32;
        print_name(xclAXICheckerCodes::decodeAXICheckerCodes(lapc.SnapshotStatus[at]));
        lapc.CumulativeStatus[at][0] |= 1;
        save(("lapc" + std::to_string(bit)).c_str(), lapc);
    }
    for (int bit = 0; bit < 12; bit++) {
        auto spc = with_slots<xclDebugStreamingCheckersResults>(XSPC_MAX_NUMBER_SLOTS);
        int at = spc.NumSlots - 1;
        spc.PCAsserted[at] = 1, spc.SnapshotPC[at] = 1u << bit, spc.CurrentPC[at] = 1u << bit | 1;
        print_name(xclStreamingAXICheckerCodes::decodeStreamingAXICheckerCodes(spc.SnapshotPC[at]));
        save(("spc" + std::to_string(bit)).c_str(), spc);
    }
}

void container() {
    static struct {
        axlf top;
        axlf_section_header second_section;
        debug_ip_layout layout;
        debug_ip_data more_monitors[5];
        mem_topology topology;
    } file;
    strcpy(file.top.m_magic, "xclbin2");
    file.top.m_header.m_length = sizeof file;
    file.top.m_header.m_numSections = 2;
    auto place = [](axlf_section_header &section, axlf_section_kind kind, void *start, size_t size) {
        section.m_sectionKind = kind, section.m_sectionSize = size;
        section.m_sectionOffset = (char *)start - (char *)&file;
    };
    place(file.top.m_sections[0], DEBUG_IP_LAYOUT, &file.layout, sizeof file.layout + sizeof file.more_monitors);
    place(file.second_section, MEM_TOPOLOGY, &file.topology, sizeof file.topology);

    file.layout.m_count = 6;
    debug_ip_data &monitor = file.layout.m_debug_ip_data[0];
    monitor.m_type = AXI_MM_MONITOR, monitor.m_index_lowbyte = 2, monitor.m_index_highbyte = 1;
    monitor.m_properties = 8, monitor.m_major = 3, monitor.m_minor = 4, monitor.m_base_address = 0x123456789;
    strcpy(monitor.m_name, "krnl_1/m_axi");
    int at = 0;
    for (auto type : {LAPC, ACCEL_MONITOR, AXI_STREAM_MONITOR, AXI_STREAM_PROTOCOL_CHECKER, ACCEL_DEADLOCK_DETECTOR}) {
        strcpy(file.more_monitors[at].m_name, monitor.m_name);
        file.more_monitors[at++].m_type = type;
    }

    file.topology.m_count = 1;
    mem_data &bank = file.topology.m_mem_data[0];
    bank.m_type = MEM_HBM, bank.m_used = 1, bank.m_size = 16, bank.m_base_address = 0x4000000000;
    strcpy((char *)bank.m_tag, "HBM[0]");
    save("xclbin", file);
}

int main() {
    counters();
    checkers();
    container();
}
