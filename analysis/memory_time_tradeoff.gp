# Memory against step time. Series of (step time, footprint, group): $plan, $unstalled, $lowest and
# $bound. Each group has a name_N, and a given_N that is 1 for a plan from --with. $alternative
# has the ways to do without ebbtide, each named by other_N, and $matched has ebbtide's plans for
# their footprints.

eval canvas((narrow ? 440 : 420) + has("alternative") * (narrow ? 80 : 30))
# A strategy looks the same in every report; plans from --with cycle through four styles.
array Known[10] = ["search", "none", "doa", "aoa", "wdoa", "swdoa", "vote", "bayes", \
                   "search + recompute", "recompute alone"]
array Colours[14] = [blue, ink, orange, teal, purple, 0xc2558b, 0x8a8f2a, 0x8c5a3c, \
                     navy, 0x00a3d9, red, 0x0b7a3b, 0x5b2a86, 0x946200]
array Shapes[14] = [7, 5, 4, 8, 10, 12, 1, 2, 15, 14, 13, 9, 11, 5]
look(g) = item("given", g) ? 11 + g % 4 : max(1, int(sum [k = 1:10] (Known[k] eq item("name", g)) * k))
size(g) = item("given", g) ? 1.1 : 0.7

lines = ""
do for [k = 1:14] {
    do for [g = 1:groups] {
        if (look(g) == k) {
            eval key_point(shorten(item("name", g), 32), Colours[k], Shapes[k], size(g))
            lines = sprintf(", $plan using ($3 == %d ? $1 / per : NaN):2 with linespoints \
                pointtype %d pointsize %f linewidth %f linecolor rgb %d", \
                g, Shapes[k], size(g) * dot, k == 1 ? 2.2 : 1, Colours[k]).lines
        }
    }
}
array OtherColours[4] = [muted, 0x946200, red, 0x0b7a3b]
array OtherShapes[4] = [3, 2, 9, 11]
do for [k = 1:kinds] {
    if (exists(sprintf("other_%d", k))) {
        eval key_point(item("other", k), OtherColours[k], OtherShapes[k], 1.4)
        lines = lines.sprintf(", $alternative using ($3 == %d ? $1 / per : NaN):2 pointtype %d \
            pointsize %f linewidth 1.5 linecolor rgb %d", k, OtherShapes[k], 1.5 * dot, OtherColours[k])
    }
}
if (has("matched")) {
    eval key_point("ebbtide in as much memory", blue, 13, 1)
    lines = lines.", $matched using ($1 / per):2 pointtype 13 pointsize dot linecolor rgb blue"
}
eval key_box("below the lower bound", faint)
eval key_line("peak load ".peak_text, muted, 1)
top = max(max(highest, peak), has("alternative") ? other_highest : 0)
if (budget > 0 && budget <= 3 * top) {
    top = max(top, budget)
    eval key_line("budget ".budget_text, red, 1)
    set arrow from graph 0, first budget to graph 1, first budget nohead \
        linecolor rgb red linewidth 1.2 dashtype (4, 3) front
}
if (has("unstalled")) {
    eval key_point("lowest with no stall: ".unstalled_text, ink, 6, 1.6)
    lines = lines.", $unstalled using ($1 / per):2 pointtype 6 pointsize 1.8 * dot linewidth 1.5 linecolor rgb ink"
}
eval key_point(sprintf("lowest found: %s, %.1f%% slower", lowest_text, 100. * lowest_stall / step), \
               ink, 4, 1.5)
set arrow from graph 0, first peak to graph 1, first peak nohead \
    linecolor rgb muted linewidth 1 dashtype (4, 3)

eval panel(height)
per = longest >= 1e4 ? 1e3 : longest < 1 ? 1e-3 : 1.
eval x_name("step time (".(per > 1 ? "s" : per < 1 ? "µs" : "ms")."), simulated")
eval y_name("footprint (".unit_name.")")
range = max(longest - step, 1e-6) / per
set xrange [step / per - 0.04 * range:step / per + range]
set xtics stride(range, most_tics)
bottom = min(least, budget > 0 ? budget : least)
bottom = min(bottom, has("alternative") ? other_lowest : bottom)
margin = 0.08 * max(top - bottom, top / 10.)
set yrange [max(0, bottom - margin):top + margin]
set ytics stride(top - bottom + 2 * margin, 8)
eval "plot $bound using ($1 / per):2 with filledcurves y = 0 linecolor rgb faint, \
           $bound using ($1 / per):2 with lines linecolor rgb 0x9aa5b1".lines \
     .", $lowest using ($1 / per):2 pointtype 4 pointsize 1.7 * dot linewidth 1.5 linecolor rgb ink"
