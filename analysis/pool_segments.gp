# The allocator's segments at one moment, a row each. Series of (row, low, high): $segment, or
# $unusable if the request could not use it, and the $live blocks in them. Each row has a free_ROW.

first_row = request > 0 ? 0 : 1
eval canvas((rows - first_row + 1) * 24 + 84 + (narrow ? line * ((request > 0) + has("unusable")) : 0))

# A browser without Arial draws the labels in a wider font.
longest = 0
do for [i = 1:rows] { longest = max(longest, strlen(item("free", i)." free")) }
left = 12 + 0.6 * points * longest
eval key_box("live", blue)
if (has("segment")) { eval key_box("reserved but free", yellow) }
if (has("unusable")) { eval key_box("free, but not for this request", grey) }
if (request > 0) {
    eval key_box("the request, ".request_text, red)
    set label "request" at screen across(left - 8), first 0 right textcolor rgb red
    set object rectangle from 0, -0.34 to request, 0.34 fillcolor rgb red fillstyle solid 1 noborder
}
eval panel(height)
eval x_name("offset in the segment (".unit_name.")")
set border 1
set xrange [0:widest]
set xtics stride(widest, (width - left - right) / 50.)
set yrange [rows + 0.6:first_row - 0.5]
unset ytics
do for [i = 1:rows] {
    set label item("free", i)." free" at screen across(left - 8), first i right textcolor rgb muted
}

# The smallest block gets a pixel, since it can hold a whole segment open.
pixel = widest / (width - left - right + 0.)
boxes = " using 2:1:2:(max($3, $2 + pixel)):($1 - 0.34):($1 + 0.34)"
eval "plot ".(has("segment") ? "$segment".boxes." with boxxyerror linecolor rgb yellow, " : "") \
     .(has("unusable") ? "$unusable".boxes." with boxxyerror linecolor rgb grey, " : "") \
     .(has("live") ? "$live".boxes.":(tint(blue, int($0) % 2 * 0.2)) \
                       with boxxyerror linecolor rgb variable" : "")
