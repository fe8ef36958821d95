<mujoco model="mixer">
  <option timestep="0.01"/>
  <default>
    <joint axis="0 0 1" damping="0.3" armature="0.02"/>
    <geom type="capsule" size="0.02" contype="0" conaffinity="0"/>
    <motor ctrlrange="-2 2"/>
  </default>
  <worldbody>
    <body>
      <joint name="shaft"/>
      <geom fromto="0 0 0 0.3 0 0"/>
      <body pos="0.3 0 0">
        <joint name="paddle" stiffness="1"/>
        <geom fromto="0 0 0 0.2 0 0"/>
        <site name="tip" pos="0.2 0 0"/>
      </body>
    </body>
  </worldbody>
  <actuator>
    <motor name="drive" joint="shaft"/>
  </actuator>
  <sensor>
    <framepos name="tip" objtype="site" objname="tip"/>
  </sensor>
</mujoco>
