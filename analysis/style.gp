# Colours and helpers for every figure. Before this, `ebbtide report` writes the figure's series as
# datablocks, each with a has_NAME, and its variables. Sizes are in unit_name, times in ms, and
# lengths on the page in CSS pixels. Set `format` (svg, png or pdf) and `width` first, or else a
# terminal.

if (!exists("width")) { width = 680 }
narrow = width < 500
points = narrow ? 12 : 13
glyph = 0.5 * points
line = points + 7
left = narrow ? 52 : 62
right = 16

ink = 0x1f2933
muted = 0x52606d
faint = 0xe4e7eb
grey = 0xbcc5cf
blue = 0x2f74b5
navy = 0x12385c
teal = 0x2a9d8f
purple = 0x8762b0
orange = 0xe07b24
yellow = 0xf7d58b
red = 0xcc2f26

has(series) = exists("has_".series)
item(name, i) = value(sprintf("%s_%d", name, i))
max(a, b) = a > b ? a : b
min(a, b) = a < b ? a : b
across(x) = real(x) / width
down(y) = 1 - real(y) / height
channel(colour, at, white) = int((int(colour) / at % 256) * (1 - white) + 255 * white) * at
tint(colour, white) = channel(colour, 65536, white) + channel(colour, 256, white) \
                      + channel(colour, 1, white)

# Shortens from the front, since the end of a path matters most.
shorten(text, most) = strlen(text) > most ? "…".text[strlen(text) - most + 2:*] : text

# A round distance between tics that gives at most `most` of them.
decade(x) = 10. ** floor(log10(x))
round_up(x) = decade(x) * (x <= decade(x) ? 1 : x <= 2 * decade(x) ? 2 : x <= 5 * decade(x) ? 5 : 10)
stride(range, most) = round_up(max(range, 1e-9) / real(most))
most_tics = (width - left - right) / 58.

# The functions below give commands for `eval`. A command never holds a text, only the name of a
# variable, so no text from a trace is ever run.

terminal = !exists("format") ? "set termoption noenhanced" \
    : format eq "png" ? "set terminal pngcairo size 3 * width, 3 * height noenhanced \
                         font sprintf('Arial,%d', points) fontscale 2.25 linewidth 3 \
                         dashlength 2 pointscale 3" \
    : format eq "pdf" ? "set terminal pdfcairo size (width / 96.) in, (height / 96.) in noenhanced \
                         font sprintf('Arial,%d', points) fontscale 0.5625 linewidth 1.2 dashlength 2" \
    : "set terminal svg size width, height dynamic noenhanced font sprintf('Arial,%d', points) \
       background 'white'"
canvas(tall) = (height = int(tall), terminal)
dot = !exists("format") ? 1 : format eq "pdf" ? 0.85 : format eq "png" ? 1.25 : 1

# The legend wraps like text, from key_x and key_y, and the plot begins under it.
key_x = 2
key_y = 12
flow = "reach = 38 + glyph * strlen(words); \
        if (key_x > 2 && key_x + reach - 12 > width) { key_x = 2; key_y = key_y + line }; \
        x0 = across(key_x); x1 = across(key_x + 16); y0 = down(key_y); \
        set label words at screen across(key_x + 21), y0 left textcolor rgb ink; \
        key_x = key_x + reach; "
key_box(text, colour) = (words = text, paint = colour, flow."set object rectangle \
    from screen x0, down(key_y - 5) to screen x1, down(key_y + 5) \
    fillcolor rgb paint fillstyle solid 1 noborder noclip")
key_line(text, colour, dashed) = (words = text, paint = colour, flow."set arrow \
    from screen x0, y0 to screen x1, y0 nohead linecolor rgb paint linewidth 1.6 ".(dashed ? "dashtype (4, 3)" : ""))
key_point(text, colour, type, size) = (words = text, paint = colour, shape = type, big = size, \
    flow."set label '' at screen (x0 + x1) / 2, y0 \
          point pointtype shape pointsize big * dot linecolor rgb paint linewidth 1.5")
heading(text) = (words = text, "set label words at screen across(2), down(key_y) left \
    font 'Arial Bold' textcolor rgb ink; key_y = key_y + line")

# The plot extends from the legend down to `to`, less room for the axis.
panel(to) = (foot = to, "set lmargin at screen across(left); set rmargin at screen across(width - right); \
    set tmargin at screen down(key_y + 18); set bmargin at screen down(foot - 44)")
next_panel = "unset label; unset object; unset arrow; key_x = 2; key_y = foot + 22"
x_name(text) = (words = text, "set label words at screen across((left + width - right) / 2.), \
    down(foot - 10) center textcolor rgb muted")
y_name(text) = (words = text, "set label words at screen across(9), graph 0.5 center rotate by 90 \
    textcolor rgb muted")

# An axis of time, events or positions from 0. Its values are divided by `per`.
x_axis(end, measure) = (timed = measure eq "time", \
    per = timed ? (end >= 1e4 ? 1e3 : end < 1 ? 1e-3 : 1.) : end >= 1e7 ? 1e6 : end >= 1e5 ? 1e3 : 1., \
    last = end / per, \
    x_name(timed ? "time (".(per > 1 ? "s" : per < 1 ? "µs" : "ms").")" \
                 : measure.(per > 1e3 ? " (millions)" : per > 1 ? " (thousands)" : "")) \
    ."; set xrange [0:last]; set xtics max(stride(last, most_tics), timed ? 0 : 1)")

set border 3 front linecolor rgb 0x9aa5b1
set tics nomirror out scale 0.4 textcolor rgb muted
set xtics offset 0, 0.25
set ytics offset 0.4, 0
set format "%.10g"
set style fill solid 1 noborder
unset key
