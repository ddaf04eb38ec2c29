use wavetrap_code::{Error, SymbolKind};
use wavetrap_testkit::Build;

use crate::{HIP, OPENCL, parse};

const BASE: u64 = 0x7123_4560_0000;

fn quadword(image: &[u8], address: u64) -> u64 {
    u64::from_le_bytes(*image[address as usize..].first_chunk().unwrap())
}

#[test]
fn a_pointer_in_data_follows_the_base() {
    let code = parse(Build::hip(HIP), "gfx1100");
    let mut image = vec![0; code.image_size() as usize];
    code.write_image(BASE, &mut image, |_| None).unwrap();
    let [table, cursor] = ["table", "cursor"].map(|name| code.symbol(name).unwrap());
    assert_eq!((table.kind, table.size), (SymbolKind::Data, 16));
    assert_eq!(quadword(&image, cursor.address), BASE + table.address + 8);
    assert_eq!(quadword(&image, table.address + 8), 4 << 32 | 3);
    assert_eq!(code.symbol_at(table.address + 15), Some(table));
    let segment =
        |address| code.segments().iter().find(|s| (s.address..s.address + s.size).contains(&address)).unwrap();
    assert!(segment(table.address).is_writable && !segment(table.address).is_executable);
    assert!(segment(code.kernels()[0].entry_address).is_executable);
}

#[test]
fn undefined_symbols_are_asked_for() {
    let source = ".data\n.globl slots\n.weak optional\nslots: .quad outside + 4, optional, slots\n";
    let code = parse(Build::assembly(source).flags(["-Wl,-z,undefs"]), "gfx900");
    let mut image = vec![0; code.image_size() as usize];
    assert_eq!(code.write_image(BASE, &mut image, |_| None), Err(Error::UndefinedSymbol("outside".into())));
    code.write_image(BASE, &mut image, |name| (name == "outside").then_some(0x1000)).unwrap();
    let slots = code.symbol("slots").unwrap().address;
    assert_eq!([0, 8, 16].map(|offset| quadword(&image, slots + offset)), [0x1004, 0, BASE + slots]);
}

#[test]
fn an_unlinked_object_is_read_but_not_loaded() {
    let linked = parse(Build::opencl(OPENCL), "gfx1100");
    let unlinked = parse(Build::opencl(OPENCL).flag("-c"), "gfx1100");
    assert_eq!(unlinked.kernels().len(), 2);
    for (a, b) in linked.kernels().iter().zip(unlinked.kernels()) {
        assert_eq!(linked.bytes_at(a.entry_address, a.code_bytes), unlinked.bytes_at(b.entry_address, b.code_bytes));
        let line = |code: &wavetrap_code::CodeObject, address| code.debug_info().line_at(address).unwrap().line;
        assert_eq!(line(&linked, a.entry_address), line(&unlinked, b.entry_address));
    }
    assert_eq!(unlinked.write_image(BASE, &mut [], |_| None), Err(Error::NotLinked));
}
