# Addresses by time. Each series is boxes of (begin, end, low, high, shade).

eval canvas(narrow ? 400 : 440)
phases = has("setup") || has("forward") || has("backward") || has("optimizer")
array Series[11] = ["cached", "live", "setup", "forward", "backward", "optimizer", \
                   "persistent", "transient", "swapped", "rebuilt", "scratch"]
array Names[11] = ["reserved but free", phases ? "phase unknown" : "live", "set-up", "forward", \
                  "backward", "optimizer", "persists across steps", \
                  exists("transient_name") ? transient_name : "", "swapped", \
                  "dropped and rebuilt", "scratch for rebuilds"]
array Colours[11] = [yellow, phases ? 0x7b8794 : blue, 0x3e4c59, blue, teal, purple, \
                    0x52606d, blue, orange, purple, teal]

boxes = ""
do for [i = 1:11] {
    if (has(Series[i])) {
        eval key_box(Names[i], Colours[i])
        boxes = boxes.sprintf(", $%s using ($1 / per):3:($1 / per):($2 / per):3:4:(tint(%d, $5 * 0.13)) \
                               with boxxyerror linecolor rgb variable", Series[i], Colours[i])
    }
}
if (exists("footprint")) {
    eval key_line("footprint ".footprint_text, navy, 0)
    set arrow from graph 0, first footprint to graph 1, first footprint nohead front \
        linecolor rgb navy linewidth 1.5
}
if (exists("failed_at")) { eval key_line("out of memory", red, 0) }
eval panel(height)
eval x_axis(map_end, map_measure)
eval y_name(address_name." (".unit_name.")")
if (exists("failed_at")) {
    set arrow from first failed_at / per, graph 0 to first failed_at / per, graph 1 nohead front \
        linecolor rgb red linewidth 2
}
set yrange [0:span * 1.01]
set ytics stride(span, 8)
eval "plot -1".boxes
