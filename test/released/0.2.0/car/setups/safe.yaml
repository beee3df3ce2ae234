# A set-up of vel_planner. Each peak, such as a_y_max, rescales its table's column.
a_x_max: 5.0
a_y_max: 4.5
ax_max_brake: 5.0
ax_max_motor: 5.0
brake:
- [0.0, 5.0]
- [20.0, 5.0]
car_width: 0.3
closed: auto
curvature_source: geometry
curvature_window: 0.0
drag_coeff: 0.0136
dyn_model_exp: 1.0
ggv:
- [0.0, 5.0, 4.5]
- [20.0, 5.0, 4.5]
grip: 1.0
jerk_max: 0.0
load_gain: 0.7
mass: 3.518
min_load: 0.3
motor:
- [0.0, 5.0]
- [20.0, 5.0]
preview_distance: 0.0
preview_time: 0.0
ramp_time: 0.0
safety_factor: 1.0
steer_rate_max: 0.0
terrain: auto
track_width: 0.0
tyre_limit: 0.0
v_end: 0.0
v_max: 3.0
v_min: 0.0
v_start: 0.0
wall_margin: 0.03
wheelbase: 0.33
zones_file: ''
