# Memory over time. `ebbtide report` puts these ahead of this script:
#   $whole, $before, $after   rows of (time, bytes / unit)
#   unit_name, time_name, plan_name, footprint, budget (0 if none), panels (1 or 2)

set multiplot layout panels,1
set border 3 lc rgb "#666666"
set tics nomirror textcolor rgb "#444444"
set grid ytics lc rgb "#e4e4e4" lt 1
set key above right horizontal samplen 2
set lmargin 10
set ylabel unit_name
set xlabel time_name
set yrange [0:*]
set autoscale xfix
set style fill solid 1 noborder

if (panels == 2) {
    set label 1 "The whole trace" at graph 0,1.07 font ",12"
    plot $whole with fillsteps lc rgb "#c9ced6" title "live bytes"
    set label 1 "One steady step" at graph 0,1.07 font ",12"
}

plot $before with fillsteps lc rgb "#c9ced6" title "as recorded", \
     $after with fillsteps lc rgb "#2f7fc1" title plan_name, \
     footprint lc rgb "#12436d" lw 1.5 title (footprint > 0 ? "footprint" : ""), \
     (budget > 0 ? budget : NaN) lc rgb "#d4351c" lw 1.5 dt 2 title (budget > 0 ? "budget" : "")

unset multiplot
