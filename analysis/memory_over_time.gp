# Memory over time. Series, as corners of (time, size): $whole, $least and $reserved for the whole
# trace; $before and $after for a step, as recorded and under the plan.

panels = show_whole + has("before")
eval canvas(panels == 2 ? (narrow ? 600 : 560) : narrow ? 340 : 330)
set multiplot
set grid ytics linetype 1 linecolor rgb faint

rule(y, colour, thick) = sprintf("set arrow from graph 0, first %.15g to graph 1, first %.15g \
    nohead front linecolor rgb %d linewidth %f ", y, y, colour, thick)
# A budget far above everything else would flatten the rest.
with_budget = "if (budget > 0 && budget <= 3 * top) { top = max(top, budget); \
    if (halo) { eval rule(budget, 0xffffff, 2) }; eval rule(budget, red, 2).'dashtype (4, 3)'; \
    eval key_line('budget '.budget_text, red, 1) }"
with_footprint = "if (footprint > 0) { top = max(top, footprint); eval rule(footprint, navy, 1.5); \
    eval key_line((has('after') ? 'footprint ' : shorten(plan_name, 28).' needs ').footprint_text, navy, 0) }"
# Without an edge, a brief peak would be too thin to see.
edge = " using ($1 / per):2 with lines linewidth 0.7 linecolor rgb "
y_axis = "top = max(top, 1e-3) * 1.06; set yrange [0:top]; set ytics stride(top, 6); \
    eval y_name('memory ('.unit_name.')')"

if (show_whole) {
    if (panels == 2) { eval heading("The whole trace") }
    top = peak
    halo = 1
    eval key_box("live", blue)
    if (has("least")) { eval key_box("minimum live", navy) }
    eval key_point("peak ".peak_text, ink, 7, 0.7)
    if (has("reserved")) {
        top = max(top, reserved)
        eval key_box("reserved, at most ".reserved_text, yellow)
    }
    if (exists("request")) {
        top = max(top, failed_load + min(request, top))
        eval key_point("out of memory, asking for ".request_text, red, 2, 1)
    }
    if (exists("room")) {
        top = max(top, room)
        eval rule(room, muted, 1.2).'dashtype (4, 3)'
        eval key_line("available at the failure, ".room_text, muted, 1)
    }
    eval with_budget
    if (panels == 1 && !has("reserved")) { eval with_footprint }
    eval panel(height / panels - 4 * (panels - 1))
    eval x_axis(whole_end, whole_measure)
    eval y_axis
    if (exists("request")) {
        wanted = min(failed_load + request, top)
        set arrow from failed_at / per, failed_load to failed_at / per, wanted nohead front \
            linecolor rgb red linewidth 2
        set label "" at failed_at / per, wanted front \
            point pointtype 2 pointsize dot linecolor rgb red linewidth 2
    }
    set label "" at peak_at / per, peak front point pointtype 7 pointsize 0.7 * dot linecolor rgb ink
    fill = " using ($1 / per):2 with filledcurves y = 0 linecolor rgb "
    eval "plot ".(has("reserved") ? "$reserved".fill."yellow, " : "")."$whole".fill."blue, $whole".edge."blue" \
         .(has("least") ? ", $least".fill."navy" : "")
    eval next_panel
}

if (has("before")) {
    if (panels == 2) { eval heading("One steady step") }
    top = before
    halo = !has("after")
    eval key_box((before > peak ? "each tensor at its largest, " : "as recorded, peak ").before_text, \
                 has("after") ? grey : blue)
    if (has("after")) { eval key_box(shorten(plan_name, 30)." (simulated)", blue) }
    eval with_footprint
    eval with_budget
    eval panel(height)
    eval x_axis(step_end, step_measure)
    eval y_axis
    fill = " using ($1 / per):2 with filledcurves y = 0 linecolor rgb "
    eval "plot $before".fill.(has("after") ? "grey, $before".edge."grey, $after".fill."blue, $after" \
                                             : "blue, $before").edge."blue"
}
unset multiplot
