-- For a saved plan: each swap, largest first, and the ops between which the block is swapped out.
SELECT b.label AS block, b.size_bytes, s.out_by, leaves.name AS leaves_before, s.in_by,
       returns.name AS returns_for
FROM swaps s JOIN cycle_blocks b ON b.id = s.block
     JOIN cycle_ops leaves ON leaves.id = s.out_by % (SELECT count(*) FROM cycle_ops)
     JOIN cycle_ops returns ON returns.id = s.in_by % (SELECT count(*) FROM cycle_ops)
ORDER BY b.size_bytes DESC, s.id;
