# Offloads, prefetches and stalls in a step.
# Series of (begin, end, time busy, size): $stall, $replay, $out and $in.

eval canvas(narrow ? 220 : 200)
left = 62
eval key_box("running", grey)
eval key_box(has("stall") ? "stalled, ".stall_text : "never stalled", red)
if (has("replay")) { eval key_box("recomputing, ".replay_text, purple) }
eval key_box(sprintf("offload, %.0f%% busy", 100 * out_share), orange)
eval key_box(sprintf("prefetch, %.0f%% busy", 100 * in_share), teal)
eval panel(height)
eval x_axis(step_end, step_measure)
set border 1
set yrange [3.6:0.5]
set ytics ("program" 1, "offload" 2, "prefetch" 3) scale 0
set object rectangle from 0, 0.64 to last, 1.36 fillcolor rgb grey fillstyle solid 1 noborder back

# A bar is as wide as the time that it is busy. Neighbours differ in shade.
lane(series, y, colour, step) = sprintf("$%s using ($1 / per):(%d):($1 / per):(($1 + $3) / per):\
    (%d - 0.36):(%d + 0.36):(tint(%d, int($0) %% 2 * %f)) with boxxyerror linecolor rgb variable", \
    series, y, y, y, colour, step)
eval "plot ".(has("out") ? lane("out", 2, orange, 0.3).", ".lane("in", 3, teal, 0.3) : "-1") \
     .(has("replay") ? ", ".lane("replay", 1, purple, 0) : "") \
     .(has("stall") ? ", ".lane("stall", 1, red, 0) : "")
