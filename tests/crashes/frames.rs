//! Dumps in each format become frames, against real Thumb code.

use crate::common::*;
use crate::frames;

const SOURCE: &str = "\
static inline __attribute__((always_inline)) int load(volatile int *at) {
    __asm__(\".global at_load\\nat_load:\"); return *at;
}
__attribute__((noinline)) int parse(int *at) {
    return load(at) + 1;
}
__attribute__((noinline, noreturn)) void stop(void) { for (;;) {} }
void start(void) {
    parse((int *)8); __asm__(\".global after_call\\nafter_call:\");
    stop();
}
const int table[4] = {1, 2, 3, 4};
";
const STACK: [&str; 3] = ["load src/fw.c:2", "parse src/fw.c:5", "start src/fw.c:9"];

/// Gives tests `PC`, `LR` and `TABLE`, and the ELF's `BUILD_ID`.
const ADDRESSES: &str = "
import subprocess
_said = lambda *command: subprocess.check_output(['arm-none-eabi-' + command[0], *command[1:], 'fw.elf'], text=True)
_at = {line.split()[2]: int(line.split()[0], 16) for line in _said('nm').splitlines() if len(line.split()) == 3}
PC, LR, TABLE = _at['at_load'], _at['after_call'] | 1, _at['table']
BUILD_ID = _said('readelf', '-n').split()[-1]
";

fn firmware(debug: &str, rest: &str) -> Project {
    let project = Project::new();
    project.write("src/fw.c", SOURCE);
    project.write("addresses.py", ADDRESSES);
    project.registry(&format!(
        r#"
        [pytest.CT-1]
        prepare = [["arm-none-eabi-gcc", "-mcpu=cortex-m3", "-mthumb", "-nostdlib", "{debug}", "-Wl,--build-id,-e,start",
                    "src/fw.c", "-o", "fw.elf"]]
        artifacts = ["fw.elf"]
        collect = ["uart.log"]
        {}
        "#,
        if rest.is_empty() { "path = 'tests/test_it.py'" } else { rest }
    ));
    project
}

#[test]
fn every_format_gives_the_same_stack() {
    let project = firmware("-g", "");
    project.tests(
        r##"
        from addresses import *
        ESP = "Guru Meditation Error: Core  0 panic'ed (LoadProhibited).\r\nCore  0 register dump:\r\n"
        DUMPS = {
            "plain": f"HardFault PC=0x{PC | 1:08x} LR=0x{LR:08x}",
            "aliases": f"R12 = 0\nLR [R14] = {LR:x}  return address\nPC [R15] = {PC:x}  program counter",
            "repr": repr(f"fault\r\nlr: 0x{LR:X}\r\npc: 0x{PC:X}\r\n".encode()),
            "repr-colour": repr(f"fault\n\tPC=0x{PC:X}\n\x1b[31mLR=0x{LR:X}".encode()),
            "callers-only": f"PC=0x{PC:08x}\nBacktrace: 0x{LR:08x}",
            "zephyr-no-fp": f"E:    mepc: {PC:08x}\nE: call trace:\nE:       0: ra: {PC:08x}\nE:       1: ra: {LR:08x}",
            "zephyr-callers": f"E:    mepc: {PC:08x}\nE: call trace:\nE:       0: fp: 80001000   ra: {LR:08x}",
            "gdb-prefix": f"[a]#0  load (at=0x8)\n[a]    at fw.c:2\n[a]#1  parse (at=0x8) at fw.c:5\n[a]#2  0x{LR - 1:08x} in ?? ()",
            "qemu": f"R12=00000000 R13=2000ff50 R14={LR:08x} R15={PC:08x}",
            "openocd": f"xPSR: 0x01000003 pc: 0x{PC:08x} msp: 0x2001f100\npc (/32): 0x{PC:08x}\nlr (/32): 0x{LR:08x}",
            "zephyr": f"\x1b[1;31m<err> os: r3/a4:  0x{PC:08x} r12/ip:  0x00000000 r14/lr:  0x{LR:08x}\x1b[0m\n"
                      f"<err> os: Faulting instruction address (r15/pc): 0x{PC:08x}",
            "zephyr-riscv": f"E:      ra: {LR:08x}\nE:    mepc: {PC:08x}\nE: call trace:\n"
                            f"E:       0: fp: 80001000 ra: {PC:08x} [parse+0x2]\nE:       1: fp: 80001010 ra: {LR:08x}",
            "esp": f"{ESP}PC      : 0x{PC:08x}  PS      : 0x00060030\r\n\r\n"
                   f"Backtrace: 0x{PC:08x}:0x3ffb50300x{LR - 3:08x}:0x3ffb5050 |<-CORRUPTED\r\n"
                   f"Core  1 register dump:\r\nPC      : 0x{LR:08x}\r\nRebooting...\r\nSaved PC:0x{LR:08x}",
            "esp-riscv": f"{ESP}MEPC    : 0x{PC:08x}  RA      : 0x{LR:08x}  SP      : 0x3fc8f2f0",
            "gdb": f"#0  load (at=0x8)\n    at fw.c:2\n#1  parse (at=0x8) at fw.c:5\n#2  0x{LR - 1:08x} in start () at src/fw.c:9",
            "gdb-bare": f"#0  0x{PC:08x} in ?? ()\n#1  0x{LR - 1:08x} in ?? ()\n#2  0xfffffffe in ?? ()",
            "gdb-registers": f"#0  load () at fw.c:2\n        pc = 0x{LR:08x}\n#1  parse () at fw.c:5\n#2  start () at fw.c:9\n"
                             f"pc             0x{LR:x}           0x{LR:x} <start+2>",
            "gdb-threads": "Thread 2 (app, State: Running):\n#0  load () at fw.c:2\n#1  parse () at fw.c:5\n#2  start () at fw.c:9\n\n"
                           "Thread 1 (IDLE):\n#0  start () at fw.c:9",
            "esp-watchdog": "task_wdt: Task watchdog got triggered.\ntask_wdt:  - IDLE (CPU 0)\ntask_wdt: Print CPU 0 (current core) backtrace\n"
                            f"Backtrace: 0x{PC:08x}:0x3ffb5030 0x{LR - 3:08x}:0x3ffb5050\n"
                            f"task_wdt: Print CPU 1 backtrace\n\nBacktrace: 0x{LR - 3:08x}:0x3ffb5050",
            "last": f"PC=0x{LR:08x}\nboot\nPC=0x{PC:08x} LR=0x{LR:08x}",
            "none": f"PC=0x{TABLE:08x} LR=0xfffffff9\nPC=0x00000000\nvalue 0x{PC:08x} crc=0x{PC:08x} npc=0x{PC:08x}",
        }
        @pytest.mark.parametrize("name", DUMPS)
        def test_it(name):
            print(DUMPS[name])
            pytest.fail("no answer")
        "##,
    );
    let run = project.json(&["run", "CT-1"]);
    let result = project.result(&run);
    let (none, failures) = list(&result["failures"]).split_last().unwrap();
    assert_eq!((failures.len(), none.get("firmware_frames")), (20, None));
    failures.iter().for_each(|failure| assert_eq!(frames(failure), STACK, "{}", failure["id"]));

    let id = text(&run["execution_id"]);
    let line = "parse at src/fw.c:5 (from output)";
    assert_contains(project.read(text(&run["reports"]["markdown"])), line);
    assert_contains(project.cli(&["show", id]).all(), line);
    assert_contains(project.cli(&["diagnose", id]).all(), ">   9     parse((int *)8);");
}

#[test]
fn a_dump_in_the_console_goes_to_its_own_case_and_its_own_build() {
    let project = firmware("-g", "");
    project.tests(
        r#"
        from addresses import *
        def crash(): print(f"PC=0x{PC:08x} LR=0x{LR:08x}", file=open("uart.log", "a"))
        def test_on_purpose(): crash()
        def test_wrong_value(): assert False
        def test_crash():
            crash()
            Path("fw.elf").write_text("rebuilt meanwhile")
            assert False
        "#,
    );
    let run = project.json(&["run", "CT-1"]);
    assert_eq!(run["failures"][0].get("firmware_frames"), None);
    assert_eq!(frames(&run["failures"][1]), STACK);

    // The console is now left over from the run before.
    project.tests("def test_it(): assert False");
    assert_eq!(project.json(&["run", "CT-1"])["failures"][0].get("firmware_frames"), None);
    let kept = || project.files("reports/firmware").iter().filter(|file| file.ends_with(".elf")).count();
    assert_eq!(kept(), 1);
    project.write("src/fw.c", &format!("{SOURCE}int more;"));
    project.json(&["run", "CT-1"]);
    for (options, left) in [(&["--keep", "2"][..], 2), (&["--keep", "1", "--dry-run"], 2), (&["--keep", "1"], 1)] {
        project.cli(&[&["prune"], options].concat()).expect(0);
        assert_eq!(kept(), left, "{options:?}");
    }
}

#[test]
fn without_debug_information_a_hung_command_still_names_the_function() {
    let project = firmware(
        "-g0",
        r#"command = ["{python}", "-c", "import time; time.sleep(600)", "{junit}"]
        timeout_seconds = 4
        on_failure = [["{python}", "-c", "from addresses import *; print(f'pc: {PC:#x}')"]]"#,
    );
    let run = project.json(&["run", "CT-1"]);
    assert_verdict(&run, "ERROR", "timeout");
    assert_eq!(frames(&run), ["parse ?"]);
    assert_contains(&run["warnings"], "Build it with -g");
}

#[test]
fn a_board_that_reports_another_build_proves_nothing() {
    let project = firmware("-g", "");
    let run_with = |build_id: &str, check: &str| {
        let body = format!("ct_result.device(build_id={build_id}); assert {check}");
        project.tests(&format!("from addresses import *\ndef test_it(ct_result): {body}"));
        project.json(&["run", "CT-1"])
    };
    for same in ["'0x' + BUILD_ID.upper()[:12]", "bytes.fromhex(BUILD_ID)"] {
        assert_verdict(&run_with(same, "True"), "PASS", "passed");
    }
    let crashed = run_with("'0123456789abcdef'", "not f'PC=0x{PC:08x}'");
    assert_verdict(&crashed, "ERROR", "wrong_firmware");
    assert_eq!(crashed["failures"][0].get("firmware_frames"), None);
    project.tests("def test_it(ct_result): ct_result.device(table=list(range(20_000)), build_id='0123456789abcdef')");
    assert_verdict(&project.json(&["run", "CT-1"]), "ERROR", "wrong_firmware");
    let after_it = run_with("BUILD_ID", "True");
    assert_eq!(after_it["fixed"], json!([]), "the failure was not this code's");
    assert_eq!(run_with("BUILD_ID", "False")["failures"][0]["history"], "new");
    let passed = run_with("BUILD_ID[:2]", "True");
    assert_verdict(&passed, "ERROR", "wrong_firmware");
    assert_eq!(passed["fixed"], json!([]));
    assert_contains(&passed["next"], "but fw.elf is");
    assert_eq!(run_with("BUILD_ID", "False")["failures"][0]["history"], "recurring");
}
