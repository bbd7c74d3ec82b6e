# Labelled bars. Series of (row, size): $site, or $plan, $given and $model. Each row has a name, a
# note and a size_ROW_text.

keyed = bound > 0
beside = keyed && !narrow
pitch = beside ? 28 : 42
eval canvas(rows * pitch + (keyed ? (narrow ? 104 : 80) : 52))
left = beside ? 170 : 6
right = keyed ? 136 : 166
if (has("plan")) { eval key_box("planned", blue) }
if (has("given")) { eval key_box("your plan (--with)", purple) }
if (has("model")) { eval key_box("model of an allocator", grey) }
if (keyed) { eval key_line("peak load ".bound_text, ink, 1) } else { key_y = -14 }
eval panel(height)
eval x_name("memory (".unit_name.")")
set border 1
set xrange [0:widest]
set xtics stride(widest, (width - left - right) / 50.)
set yrange [rows + 0.55:0.45]
unset ytics

low = beside ? -0.3 : 0.02
high = beside ? 0.3 : 0.38
room = int((beside ? left - 8 : width - 12) / (0.61 * (points - 1)))
do for [i = 1:rows] {
    set label shorten(item("name", i), room) at screen across(beside ? 2 : left), first i - (beside ? 0 : 0.18) \
        left font sprintf("monospace,%d", points - 1) textcolor rgb ink
    set label value(sprintf("size_%d_text", i)).(item("note", i) eq "" ? "" : ", ".item("note", i)) \
        at first item("size", i), i + (low + high) / 2 left offset 0.6, 0 textcolor rgb muted
    if (keyed) {
        set arrow from bound, i + low - 0.06 to bound, i + high + 0.06 nohead front \
            linecolor rgb ink linewidth 1.5 dashtype (4, 3)
    }
}
bars(series, colour) = !has(series) ? "" : sprintf(", $%s using 2:1:(0):2:($1 + low):($1 + high) \
    with boxxyerror linecolor rgb %d", series, colour)
eval "plot -1".bars("site", blue).bars("plan", blue).bars("given", purple).bars("model", grey)
