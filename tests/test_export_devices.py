"""The header on microcontrollers: its stated sizes on a Cortex-M, and its sums on an AVR."""

import re

import pytest
from exported import STRICT, call, category, number, untrained

from losskit import export
from losskit.tables.encoding import Target

CORTEX_M4 = "-mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16 -Os -std=c99"
LINKING = "--specs=nano.specs -nostartfiles -Wl,--gc-sections,--entry=start"
SENSOR = [number(name, 900, 400) for name in ("red", "green", "blue", "proximity")]
NAMED = [number("hPa", 1013, 3, True), category("side", "left", "right"), category("n", *"123")]
MODELS = {
    "default": untrained(SENSOR, hidden=(64, 32)),
    "tiny": untrained(SENSOR[:2], Target("rpm"), hidden=(4,)),
    "counts": untrained(SENSOR[:2], Target("faults", link="log"), hidden=(4,)),
    "doubles and categories": untrained(NAMED, ["no", "yes"], (16, 16, 16), "tanh"),
    "exact spellings": untrained([category("genotype", "AA", "Aa", "aa", "NA")], hidden=(4,)),
    "wide": untrained([number(f"pixel {n}") for n in range(400)], "0123456789", hidden=(30,)),
}


def stack_of(function, frames, callees):
    below = [stack_of(callee, frames, callees) for caller, callee in callees if caller == function]
    return frames.get(function, 0) + max(below, default=0)


@pytest.mark.parametrize("name", MODELS)
def test_stated_sizes_on_a_cortex_m(tmp_path, name):
    source = export.write(MODELS[name], tmp_path / "model.h")
    interface = source.text.partition("The rest is private")[0]
    functions = re.findall(r"static inline [\w *]+?(model_\w+)\(", interface)
    assert "model_predict" in functions
    uses = "".join(f"kept = (Function){function};" for function in functions)
    (tmp_path / "main.c").write_text(
        '#include "model.h"\ntypedef void (*Function)(void);\n'
        f"void start(void) {{ volatile Function kept; {uses} (void)kept; }}\n"
    )
    compiler = ["arm-none-eabi-gcc", *CORTEX_M4.split(), *STRICT]
    call(tmp_path, *compiler, "-fcallgraph-info=su", "-c", "main.c")
    call(tmp_path, *compiler, *LINKING.split(), "main.o", "-lm", "-o", "main")

    def sizes(file):
        return [*map(int, call(tmp_path, "arm-none-eabi-size", file).splitlines()[1].split()[:3])]

    assert sizes("main.o")[1:] == [0, 0], "the header has variables of its own"
    assert not re.search("alloc|sbrk", call(tmp_path, "arm-none-eabi-nm", "main"))
    code, data, zeros = sizes("main")
    assert 0.7 * source.flash_bytes <= code + data <= source.flash_bytes

    graph = (tmp_path / "main.ci").read_text()
    frames = {f: int(size) for f, size in re.findall(r'title: "([^"]+)".*?(\d+) bytes', graph)}
    callees = re.findall(r'sourcename: "([^"]+)" targetname: "([^"]+)"', graph)
    stack = max(stack_of(function, frames, callees) for function in frames)
    assert 0.5 * source.ram_bytes <= stack + data + zeros <= source.ram_bytes


AVR_MAIN = r"""
#include <avr/interrupt.h>
#include <avr/sleep.h>
#include "default.h"
#include "named.h"

static void say(const char *text) {
    for (UCSR0B = 1 << TXEN0; *text; UDR0 = (uint8_t)*text++) loop_until_bit_is_set(UCSR0A, UDRE0);
}

int main(void) {
    int passes = default_self_test() && named_self_test();
    say(passes && named_n_from_text("+2.0") == NAMED_N_2 ? "passed\n" : "failed\n");
    cli();
    sleep_mode();
}
"""
AVR = ["avr-gcc", "-mmcu=atmega328p", "-Os", "-std=c99", "-Wall", "-Wextra", "-Werror"]


def test_self_test_on_an_avr(tmp_path):
    """Its int has 16 bits and its double 32, and 10 kB of weights must stay out of 2 kB of RAM."""
    export.write(MODELS["default"], tmp_path / "default.h")
    export.write(MODELS["doubles and categories"], tmp_path / "named.h")
    (tmp_path / "main.c").write_text(AVR_MAIN)
    call(tmp_path, *AVR, "main.c", "-lm", "-o", "main.elf")
    assert "passed" in call(tmp_path, "simavr", "-m", "atmega328p", "-f", "16000000", "main.elf")


def test_an_avr_refuses_readings_that_it_would_round_away(tmp_path):
    export.write(untrained([number("time", 1.7e9, 60)]), tmp_path / "clock.h")
    (tmp_path / "main.c").write_text('#include "clock.h"\n')
    with pytest.raises(AssertionError, match="needs a 64-bit double"):
        call(tmp_path, *AVR, "-c", "main.c")
