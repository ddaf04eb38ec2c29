-- The columns of rocprofv3's tables that are read, among some that are not. The second process has the layout of a later
-- version. Small pages and a long name give the trees several levels, and rows that go on in other pages.
PRAGMA page_size = 512;
CREATE TABLE `rocpd_info_agent_a1` (
    "id" INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
    "type" TEXT CHECK ("type" IN ('CPU', 'GPU')), -- a comment, with a comma
    "name" TEXT
);
CREATE TABLE `rocpd_info_kernel_symbol_a1` (
    "id" INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, "kernel_name" TEXT, "display_name" TEXT, "group_segment_size" INTEGER,
    "sgpr_count" INTEGER, "arch_vgpr_count" INTEGER, "accum_vgpr_count" INTEGER
);
CREATE TABLE `rocpd_kernel_dispatch_a1` (
    "id" INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, "guid" TEXT DEFAULT "a1, (--" /* b, c */ NOT NULL, "agent_id" INTEGER NOT NULL,
    "kernel_id" INTEGER NOT NULL, "start" BIGINT NOT NULL, "end" BIGINT NOT NULL, "private_segment_size" INTEGER,
    "group_segment_size" INTEGER, "workgroup_size_x" INTEGER, "workgroup_size_y" INTEGER, "workgroup_size_z" INTEGER,
    FOREIGN KEY (kernel_id) REFERENCES `rocpd_info_kernel_symbol_a1` (id) ON UPDATE CASCADE
);
INSERT INTO rocpd_info_agent_a1 VALUES (0, 'CPU', 'EPYC'), (1, 'GPU', 'gfx942');
INSERT INTO rocpd_info_kernel_symbol_a1 VALUES
    (7, 'tiles.kd', 'tiles', 0, 32, 16, 0), (300, hex(zeroblob(1500)) || '_long.kd', NULL, 0, 32, 128, 128);
WITH RECURSIVE counter(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counter WHERE n < 1000)
INSERT INTO rocpd_kernel_dispatch_a1 SELECT n, 'a1', 1, 7, n << 40, (n << 40) + n, 0, 32768, 64, 2, 1 FROM counter;
INSERT INTO rocpd_kernel_dispatch_a1 VALUES (1001, 'a1', 1, 300, 1, 200, 0, 0, 256, 1, 1);

CREATE TABLE rocpd_timestamp_b2 (id INTEGER PRIMARY KEY, value BIGINT);
CREATE TABLE rocpd_info_kernel_symbol_b2 (id INTEGER PRIMARY KEY, kernel_name TEXT);
CREATE TABLE rocpd_kernel_dispatch_b2 (id INTEGER PRIMARY KEY, kernel_id INTEGER, start_id INTEGER, end_id INTEGER);
INSERT INTO rocpd_timestamp_b2 VALUES (1, 5000), (2, 5070);
INSERT INTO rocpd_info_kernel_symbol_b2 VALUES (7, '_Z5laterPf.kd');
INSERT INTO rocpd_kernel_dispatch_b2 VALUES (1, 7, 1, 2);
